import { type Entry, HOST_NAME, hasAddress } from './entry';
import { parseStamp } from './stamp';

const STAMP = /\s\[([^[\]]{20,40})\]\s+"/;
/** morgan writes a dash if the client left before the response. */
const STATUS = /"\s+(?:\d{3}|-)(?!\S)/;
/** Nearly every line starts so. It needs no splitting into fields. */
const PLAIN_HEAD = /^([\d.:a-f]+) - \S+$/;
const PORT = /^[\d.]+:\d+$|\]:\d+$/;

/** Apache and nginx often write X-Forwarded-For in quotes or parentheses. */
function unwrapped(field: string): string {
  return field.replace(/^["(]|[")]$/g, '');
}

/** The fields are host, identity and user. Anything may come before them, and a user's name may hold spaces. */
function hostIndex(fields: string[]): number {
  const isAddress = (field: string): boolean => hasAddress(unwrapped(field));
  const address = fields.findIndex((field, i) => fields[i + 1] === '-' && isAddress(field));
  if (address >= 0) return address;
  const name = fields.findLastIndex((field, i) => fields[i + 1] === '-' && i + 2 < fields.length && field !== '-');
  if (name >= 0 && HOST_NAME.test(fields[name])) return name;
  if (fields.length <= 3)
    return isAddress(fields[0]) || (fields[0].includes('.') && HOST_NAME.test(fields[0])) ? 0 : -1;
  return [name - 1, 0, fields.length - 3].find((i) => i >= 0 && isAddress(fields[i]) && !PORT.test(fields[i])) ?? -1;
}

function clientIn(head: string): Pick<Entry, 'client' | 'forwardedFor'> | undefined {
  const plain = PLAIN_HEAD.exec(head);
  if (plain) return { client: plain[1] };
  const fields = head
    .replace(/\s?,\s+/g, ',')
    .trim()
    .split(/\s+/);
  const index = hostIndex(fields);
  // nginx has no address for a proxy that came by a Unix socket.
  if (index < 0) return fields.includes('unix:') ? {} : undefined;
  const client = unwrapped(fields[index]);
  const before = fields[index - 1] ?? '';
  if (!hasAddress(unwrapped(before)) || PORT.test(before)) return { client };
  // One bare address in front of the host may be a virtual host. A list, or one in quotes, is X-Forwarded-For.
  return /[",]/.test(before) ? { client: unwrapped(before) } : { client, forwardedFor: before };
}

/** In nginx's `main` format, the third quoted field after the status: past the referrer and the user agent. */
function forwardedForIn(rest: string, from: number): string | undefined {
  let start = from;
  let end = from;
  // A pattern here would make a whole replay 12% slower.
  for (let quotes = 0; quotes < 6; ) {
    const next = rest.indexOf('"', end + 1);
    if (next < 0) return undefined;
    if (rest[next - 1] !== '\\') quotes++;
    start = end;
    end = next;
  }
  return rest.slice(start + 1, end);
}

/** Reads a line in the common log format, or in one that adds fields before or after it. */
export function readCommonLog(line: string): Entry | undefined {
  const stamp = STAMP.exec(line);
  if (!stamp) return undefined;
  const rest = line.slice(stamp.index + stamp[0].length);
  const status = rest.search(STATUS);
  if (status < 0) return undefined;
  const found = clientIn(line.slice(0, stamp.index));
  if (!found) return undefined;
  const { client, forwardedFor = forwardedForIn(rest, status) } = found;
  return { client, forwardedFor, time: parseStamp(stamp[1]) };
}
