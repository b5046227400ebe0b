import { ignore } from '../../base/maybe';
import { AddressFinder } from '../../http/client-address';
import { parseStamp } from './stamp';

export const EXAMPLE_LINE = '192.0.2.1 - - [10/Oct/2030:13:55:36 +0000] "GET / HTTP/1.1" 200 512';

export interface LoggedRequest {
  /** The key that the middleware would count it under. */
  client: string;
  time: number;
}

const STAMP = /\s\[([^[\]]{20,40})\]\s+"/;
/** morgan writes a dash if the client left before the response. */
const STATUS = /"\s+(?:\d{3}|-)(?:\s|$)/;
const HOST_NAME = /^(?:localhost|(?:[\w-]{1,63}\.){1,16}[a-z][\w-]{0,62})$/i;
const RECENT_STAMPS = 256;

/** Reads lines in the common log format, and in those that add fields before or after it. */
export class LogFormat {
  private readonly addresses: AddressFinder;
  /** Neighbouring lines have few stamps between them. */
  private readonly recentTimes = new Map<string, number | undefined>();

  constructor(ipv6Subnet: number) {
    this.addresses = new AddressFinder({ ipv6Subnet }, ignore);
  }

  read(line: string): LoggedRequest | undefined {
    const match = STAMP.exec(line);
    if (!match || !STATUS.test(line.slice(match.index + match[0].length))) return undefined;
    const time = this.recentTimes.get(match[1]) ?? this.timeOf(match[1]);
    const client = this.clientOf(line.slice(0, match.index).trim().split(/\s+/));
    return time === undefined || client === undefined ? undefined : { client, time };
  }

  private timeOf(stamp: string): number | undefined {
    if (this.recentTimes.size >= RECENT_STAMPS) this.recentTimes.clear();
    const time = parseStamp(stamp);
    this.recentTimes.set(stamp, time);
    return time;
  }

  /** The fields are host, identity and user. A virtual host may come before them, and a user's name may hold spaces. */
  private clientOf(fields: string[]): string | undefined {
    const [first] = fields;
    if (fields.length > 3) {
      const beforeIdentity = fields[fields.indexOf('-') - 1] ?? first;
      return (this.addresses.locate(beforeIdentity) ?? this.addresses.locate(first))?.id;
    }
    return this.addresses.locate(first)?.id ?? (HOST_NAME.test(first) ? first.toLowerCase() : undefined);
  }
}
