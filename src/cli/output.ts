import { getSystemErrorMap } from 'node:util';
import { type Command, CommanderError } from 'commander';
import { WeirError } from '../base';
import { formatNumber, withoutPackageName } from '../ops';

export const EXIT = {
  ok: 0,
  /** The work could not be done, as with a file that cannot be read or a port that is taken. */
  failed: 1,
  /** The command line or a configuration file is wrong. */
  usage: 2,
  /** There is no such limiter, rule or override. */
  notFound: 3,
  /** Redis could not be reached. */
  unavailable: 4,
} as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** A failure that the user can fix. Throw it from any command: its message is printed, with no stack. */
export class CliError extends Error {
  constructor(
    message: string,
    readonly exitCode: ExitCode = EXIT.failed,
  ) {
    super(message);
  }
}

/** Why a call to the system failed, in its own words: `no such file or directory`. */
export function reasonFor(error: unknown): string {
  const { errno = 0, message } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno)?.[1] ?? message;
}

/** The options that every command takes, from `command.optsWithGlobals()`. */
export interface GlobalOptions {
  json?: boolean;
  redis?: string;
  prefix: string;
}

/** Controls, and the marks that reorder or break a line. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Clients choose their own keys, and a terminal would obey an escape sequence in one. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

function printableLines(text: string): string {
  return text.split('\n').map(printable).join('\n');
}

export type Cell = string | number;

/** Lines of aligned columns. A column that holds a number is set to the right. */
export function table(headings: string[], rows: Cell[][]): string[] {
  const texts = [headings, ...rows].map((row) =>
    row.map((cell) => (typeof cell === 'number' ? formatNumber(cell) : printable(cell))),
  );
  const columns = headings.map((_, index) => ({
    width: texts.reduce((widest, row) => Math.max(widest, row[index].length), 0),
    isNumeric: rows.some((row) => typeof row[index] === 'number'),
  }));
  return texts.map((row) =>
    columns
      .map(({ width, isNumeric }, index) => (isNumeric ? row[index].padStart(width) : row[index].padEnd(width)))
      .join('  ')
      .trimEnd(),
  );
}

/** Prints a command's result: `data` under `--json`, and otherwise the lines that `describe` returns. */
export function print(command: Command, data: unknown, describe: () => string[]): void {
  const { json } = command.optsWithGlobals<GlobalOptions>();
  const text = json ? printableLines(JSON.stringify(data, null, 2)) : describe().map(printable).join('\n');
  process.stdout.write(`${text}\n`);
}

/** Says something on standard error, where it stays out of the result. */
export function note(message: string): void {
  process.stderr.write(`weir: ${printable(withoutPackageName(message))}\n`);
}

/** Prints an error that ended a command, and returns the code to exit with. */
export function reportFailure(error: unknown): ExitCode {
  // Commander has printed its own message, or the help that was asked for.
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  const isExpected = error instanceof CliError || error instanceof WeirError;
  const message = isExpected ? withoutPackageName(error.message) : String((error as Error | undefined)?.stack ?? error);
  process.stderr.write(`weir: ${printableLines(message)}\n`);
  if (error instanceof WeirError) return error.code === 'WEIR_STORE_UNAVAILABLE' ? EXIT.unavailable : EXIT.usage;
  return error instanceof CliError ? error.exitCode : EXIT.failed;
}
