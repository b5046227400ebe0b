import { createReadStream } from 'node:fs';
import { CliError, formatNumber, reasonFor } from '../output';
import { linesOf } from './lines';
import { EXAMPLE_LINE, type LogFormat } from './log-format';
import type { Progress } from './progress';
import type { Traffic } from './traffic';

export const STANDARD_INPUT = '-';
const LONGEST_QUOTE = 200;

/** The lines that could not be read. */
interface Skipped {
  count: number;
  /** The place and the text of the first. */
  first?: string;
}

function nameOf(path: string): string {
  return path === STANDARD_INPUT ? 'standard input' : path;
}

async function* linesAt(path: string): AsyncGenerator<string[]> {
  try {
    yield* linesOf(path === STANDARD_INPUT ? process.stdin : createReadStream(path));
  } catch (error) {
    const isZlib = (error as NodeJS.ErrnoException).code?.startsWith('Z_');
    const reason = isZlib ? `its gzip data is damaged (${(error as Error).message})` : reasonFor(error);
    throw new CliError(`cannot read ${nameOf(path)}: ${reason}.`);
  }
}

function quote(path: string, number: number, line: string): string {
  const text = line.length > LONGEST_QUOTE ? `${line.slice(0, LONGEST_QUOTE)}…` : line;
  return `line ${formatNumber(number)} of ${nameOf(path)}: ${text}`;
}

function nothingReadable(paths: string[], { first }: Skipped): CliError {
  return new CliError(
    `no request found in ${paths.map(nameOf).join(', ')}. Expected UTF-8 text in the common or combined log format, ` +
      `with an address and a time on each line, such as: ${EXAMPLE_LINE}. ` +
      (first ? `Found on ${first}` : 'The input is empty.'),
  );
}

/** Adds the requests of the logs at `paths` to `traffic`. Blank lines are neither requests nor skipped. */
export async function readLogs(
  paths: string[],
  format: LogFormat,
  traffic: Traffic,
  progress: Progress,
): Promise<Skipped> {
  const skipped: Skipped = { count: 0 };
  for (const path of paths) {
    let number = 0;
    for await (const lines of linesAt(path)) {
      for (const line of lines) {
        number++;
        const request = format.read(line);
        if (request) traffic.add(request);
        else if (line.trim() !== '' && skipped.count++ === 0) skipped.first = quote(path, number, line);
      }
      progress.show('Reading', traffic.requests);
    }
  }
  if (traffic.requests === 0) throw nothingReadable(paths, skipped);
  return skipped;
}
