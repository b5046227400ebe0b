/** A path with its spelling taken away. */
interface PathReading {
  segments: string[];
  /** How many of the first segments every server reads alike. Any of the rest may be dropped, by one or another. */
  certain: number;
}

const ORIGIN = /^[a-z][a-z\d+.-]*:\/\/[^/\\?#]*/i;
/** A URL parser takes what follows two slashes for a host. */
const PLAIN_START = /^\/(?![/\\])/;
/** Each is the end of a segment to some servers, and part of it to others. */
const SEPARATORS = /[/\\;?#\0]/;
const PADDING = /(?<![\s.])[\s.]+$/;
/** Each proxy on the way may undo one layer. */
const MOST_ENCODINGS = 3;

/** Takes and gives a character for each byte, as Node gives a header. It leaves a malformed escape as it is. */
function unescapeBytes(bytes: string, layers: number): string {
  if (layers === 0 || !bytes.includes('%')) return bytes;
  const once = bytes.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  return unescapeBytes(once, layers - 1);
}

function decode(bytes: string, layers: number): string {
  if (!/[%\x80-\xff]/.test(bytes)) return bytes.toLowerCase();
  return Buffer.from(unescapeBytes(bytes, layers), 'latin1').toString().normalize('NFKC').toLowerCase();
}

/** Reads the target of a request, as it came in a header. Whatever that holds, it has a reading. */
export function readPath(target: string): PathReading {
  const [path] = target.replace(ORIGIN, '').split('?', 1);
  const segments: string[] = [];
  let certain = PLAIN_START.test(path) ? Infinity : 0;
  for (const piece of path.split('/')) {
    if (piece === '') continue;
    const plain = decode(piece, 1);
    if (plain === '.') continue;
    for (const part of decode(piece, MOST_ENCODINGS).split(SEPARATORS)) {
      const segment = part.replace(PADDING, '').trimStart();
      // Express routes `/a/../b` under `/a` and nginx under `/b`, so nothing before it is certain either.
      if (segment === '' && part.includes('..')) certain = 0;
      if (segment !== plain) certain = Math.min(certain, segments.length);
      if (segment !== '') segments.push(segment);
    }
  }
  return { segments, certain: Math.min(certain, segments.length) };
}

/** Whether some server could take the path for `prefix`, or for something beneath it. */
export function mayBeUnder({ segments, certain }: PathReading, prefix: string[]): boolean {
  let matched = 0;
  for (let i = 0; i < segments.length && matched < prefix.length; i++) {
    if (segments[i] === prefix[matched]) matched++;
    else if (i < certain) return false;
  }
  return matched === prefix.length;
}
