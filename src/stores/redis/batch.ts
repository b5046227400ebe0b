import type { StoreCheck } from '../contract';
import { sameStates } from '../operations';
import type { Placement } from './placement';

// The other side of this wire format is driver.lua, which lists its fields.

/** An operation as Redis needs it. */
export interface Call extends Omit<Placement, 'tags'> {
  /** By the user's clock, if there is one. */
  now: number | undefined;
}

export interface Batch {
  keys: string[];
  /** The script's argument, but for the fields that change each time that it is sent. */
  text: string;
}

function encodeCheck(check: StoreCheck): string {
  let rare = '';
  if (check.shadow) rare += ',"shadow":true';
  if (check.blameless) rare += ',"blameless":true';
  if (check.steps) rare += `,"steps":[${check.steps}]`;
  if (check.admittedAt !== undefined) rare += `,"admittedAt":${check.admittedAt}`;
  if (check.reserved !== undefined) rare += `,"reserved":${check.reserved}`;
  if (check.banMs !== undefined) rare += `,"banMs":${check.banMs}`;
  if (check.patienceMs !== undefined) rare += `,"patienceMs":${check.patienceMs}`;
  const { algorithm, limit, windowMs, capacity, cost } = check;
  const log = algorithm.keepsLog ? 'log' : '';
  return [algorithm.name, log, limit, windowMs, capacity, cost, rare && `{${rare.slice(1)}}`, ''].join('\0');
}

/** Most calls have the checks of the one before, in this batch or the last. */
let latest = { checks: [] as StoreCheck[], text: '', hasLog: false };

function encodeChecks(checks: StoreCheck[]): typeof latest {
  if (checks !== latest.checks) {
    const text = [checks.length, '\0', ...checks.map(encodeCheck)].join('');
    latest = { checks, text, hasLog: checks.some(({ algorithm }) => algorithm.keepsLog) };
  }
  return latest;
}

type Shape = Pick<Call, 'operation' | 'now'>;

function sameShape(one: Shape, other: Shape): boolean {
  return (
    one.operation.checks === other.operation.checks &&
    one.operation.step === other.operation.step &&
    one.now === other.now
  );
}

/** How many times in a row the call at `start` is made. */
function repeatsAt(calls: Call[], start: number): number {
  const first = calls[start];
  let end = start + 1;
  while (end < calls.length && sameStates(first.operation, calls[end].operation) && sameShape(first, calls[end])) end++;
  return end - start;
}

/** Most batches are of different clients, which is cheaper to see by their hashes than by their keys. */
function mayShareKeys(calls: Call[]): boolean {
  if (calls.length === 1) return false;
  const hashes: number[] = [];
  for (const { hash } of calls) {
    if (hash === undefined || hashes.includes(hash)) return true;
    hashes.push(hash);
  }
  return false;
}

function withoutRepeats(used: string[]): { keys: string[]; uses: string } {
  const numbers = new Map<string, number>();
  // From 1, as Lua counts.
  const uses = used.map((key) => numbers.get(key) ?? numbers.set(key, numbers.size + 1).size);
  return { keys: [...numbers.keys()], uses: numbers.size < used.length ? `[${uses}]` : '' };
}

/** Says each key once, however many calls use it. A call that is repeated, as for a hot key, is loaded once too. */
function encodeCalls(calls: Call[]): Batch {
  const used: string[] = [];
  let runs = '';
  let hasLog = false;
  for (let next = 0; next < calls.length; ) {
    const first = calls[next];
    const repeats = repeatsAt(calls, next);
    let sets = 0;
    do {
      for (const key of calls[next].keys) used.push(key);
      sets++;
      next += repeats;
    } while (next < calls.length && sameShape(first, calls[next]) && repeatsAt(calls, next) === repeats);
    const checks = encodeChecks(first.operation.checks);
    runs += `${first.operation.step}\0${first.now ?? ''}\0${sets}\0${repeats}\0${checks.text}`;
    hasLog ||= checks.hasLog;
  }
  const { keys, uses } = mayShareKeys(calls) ? withoutRepeats(used) : { keys: used, uses: '' };
  return { keys, text: [hasLog ? 'log' : '', uses, runs].join('\0') };
}

/** A call that travels alone has nobody to share the encoding with, but mostly differs from the last in its keys only. */
let latestLone: (Shape & { text: string }) | undefined;

export function encodeBatch(calls: Call[]): Batch {
  if (calls.length !== 1) return encodeCalls(calls);
  const { operation, now, keys } = calls[0];
  if (!latestLone || !sameShape(latestLone, calls[0])) latestLone = { operation, now, text: encodeCalls(calls).text };
  return { keys, text: latestLone.text };
}

/** Six bytes that sort as the number does. Only seven bits of each are used, so they can travel as text. */
function sortable(number: number): string {
  const high = number / 2 ** 21;
  return String.fromCharCode(
    (high >> 14) & 127,
    (high >> 7) & 127,
    high & 127,
    (number >> 14) & 127,
    (number >> 7) & 127,
    number & 127,
  );
}

/** The script's argument. A batch with no sequence number leaves no receipt. */
export function argumentFor({ text }: Batch, sequence = 0): string {
  return `${Math.floor(Date.now())}`.padStart(13) + sortable(sequence) + text;
}
