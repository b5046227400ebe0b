import { randomUUID } from 'node:crypto';
import { appendFileSync, closeSync, openSync, readSync, unlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CliError, reasonFor } from '../output';

const LINES_IN_MEMORY = 100_000;
const READ_BYTES = 16 * 1024;

type Lines = IterableIterator<string>;

/** A stretch of the file that holds sorted lines. */
interface Run {
  start: number;
  end: number;
}

/** It loses its name at once, so nothing is left behind however the process ends. */
function openScratchFile(): number {
  const path = join(tmpdir(), `weir-${randomUUID()}`);
  const file = openSync(path, 'wx+', 0o600);
  unlinkSync(path);
  return file;
}

function* mergeTwo(left: Lines, right: Lines): Lines {
  let waiting = right.next();
  for (const line of left) {
    for (; !waiting.done && waiting.value < line; waiting = right.next()) yield waiting.value;
    yield line;
  }
  for (; !waiting.done; waiting = right.next()) yield waiting.value;
}

function merge(sources: Lines[]): Lines {
  if (sources.length === 1) return sources[0];
  const half = sources.length >> 1;
  return mergeTwo(merge(sources.slice(0, half)), merge(sources.slice(half)));
}

/** Sorts more lines of ASCII than memory could hold: what does not fit waits in a temporary file. */
export class DiskSort {
  private held: string[] = [];
  private readonly runs: Run[] = [];
  private file: number | undefined;

  constructor(private readonly linesInMemory = LINES_IN_MEMORY) {}

  add(line: string): void {
    if (this.held.push(line) >= this.linesInMemory) this.spill();
  }

  /** All the lines so far, in order. It can be called again. */
  sorted(): Lines {
    return merge([this.held.sort().values(), ...this.runs.map((run) => this.read(run))]);
  }

  close(): void {
    if (this.file !== undefined) closeSync(this.file);
  }

  private spill(): void {
    const text = `${this.held.sort().join('\n')}\n`;
    try {
      this.file ??= openScratchFile();
      appendFileSync(this.file, text, 'latin1');
    } catch (error) {
      throw new CliError(`cannot write to ${tmpdir()}: ${reasonFor(error)}. Set TMPDIR to a folder with room.`);
    }
    const start = this.runs.at(-1)?.end ?? 0;
    this.runs.push({ start, end: start + text.length });
    this.held = [];
  }

  private *read({ start, end }: Run): Lines {
    const buffer = Buffer.allocUnsafe(READ_BYTES);
    let unfinished = '';
    for (let position = start; position < end; ) {
      const length = readSync(this.file as number, buffer, 0, Math.min(READ_BYTES, end - position), position);
      position += length;
      const lines = (unfinished + buffer.toString('latin1', 0, length)).split('\n');
      unfinished = lines.pop() as string;
      yield* lines;
    }
  }
}
