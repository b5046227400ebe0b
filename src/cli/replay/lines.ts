import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { ignore } from '../../base';

const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);
/** More than any server logs for one request. A file with no line ends must not fill the memory. */
const LONGEST_LINE = 128 * 1024;

/** Tells gzip by its first bytes, since standard input has no name to tell by. */
async function unzipped(source: AsyncIterable<Buffer>): Promise<AsyncIterable<Buffer>> {
  const chunks = source[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < GZIP_MAGIC.length) {
    const { done, value } = await chunks.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  async function* whole(): AsyncGenerator<Buffer> {
    yield head;
    yield* { [Symbol.asyncIterator]: () => chunks };
  }
  const isGzip = GZIP_MAGIC.equals(head.subarray(0, GZIP_MAGIC.length));
  // A failure anywhere in the pipeline also reaches whoever reads its end.
  return isGzip ? pipeline(whole(), createGunzip({ chunkSize: 64 * 1024 }), ignore) : whole();
}

/** The lines of a text, plain or gzipped, a batch at a time. Of an overlong line, only the start is kept. */
export async function* linesOf(source: AsyncIterable<Buffer>): AsyncGenerator<string[]> {
  const decoder = new TextDecoder();
  let unfinished = '';
  let endedInReturn = false;
  for await (const bytes of await unzipped(source)) {
    const text = decoder.decode(bytes, { stream: true });
    // A CRLF may be split between two chunks.
    const fresh = endedInReturn && text.startsWith('\n') ? text.slice(1) : text;
    const lines = fresh.split(fresh.includes('\r') ? /\r\n?|\n/ : '\n');
    endedInReturn = text.endsWith('\r');
    lines[0] = unfinished.length < LONGEST_LINE ? unfinished + lines[0] : unfinished;
    unfinished = lines.pop() as string;
    yield lines;
  }
  yield [unfinished + decoder.decode()];
}
