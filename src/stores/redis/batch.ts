import type { Operation, StoreCheck } from '../contract';

// The other side of this wire format is driver.lua.

/** An operation as Redis needs it. */
export interface Call {
  operation: Operation;
  keys: string[];
  /** By the user's clock, if there is one. */
  now: number | undefined;
}

export interface Batch {
  keys: string[];
  json: string;
}

export const EMPTY_BATCH: Batch = { keys: [], json: '[0,false]' };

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
  return `,"${algorithm.name}",${limit},${windowMs},${capacity},${cost},${rare === '' ? false : `{${rare.slice(1)}}`}`;
}

/** Most calls have the shape of the one before, in this batch or the last. */
let latest: { call: Call; json: string } | undefined;

function encodeShape(call: Call): string {
  if (latest === undefined || !sameShape(call, latest.call)) {
    const { step, checks } = call.operation;
    latest = { call, json: `,"${step}",${call.now ?? false},${checks.length}${checks.map(encodeCheck).join('')}` };
  }
  return latest.json;
}

function sameShape(one: Call, other: Call): boolean {
  return (
    one.operation.checks === other.operation.checks &&
    one.operation.step === other.operation.step &&
    one.now === other.now
  );
}

function sameClients({ operation: one }: Call, { operation: other }: Call): boolean {
  for (let i = 0; i < one.clients.length; i++) if (one.clients[i] !== other.clients[i]) return false;
  return true;
}

/**
 * Says each key and each shape once, however many calls have it. A run is three numbers: a shape, how many sets of
 * keys follow, and how many times over each is asked, which spares a hot key from being loaded again and again.
 */
export function encodeBatch(calls: Call[]): Batch {
  if (calls.length === 1) return { keys: calls[0].keys, json: `[1${encodeShape(calls[0])},false,1,1,1]` };
  const keys = new Map<string, number>();
  const uses: number[] = [];
  const shapes = new Map<string, number>();
  const runs: number[] = [];
  for (let start = 0, end = 1; start < calls.length; start = end++) {
    const call = calls[start];
    while (end < calls.length && sameShape(call, calls[end]) && sameClients(call, calls[end])) end++;
    const shape = numberOf(encodeShape(call), shapes);
    if (start > 0 && runs[runs.length - 3] === shape && runs[runs.length - 1] === end - start) runs[runs.length - 2]++;
    else runs.push(shape, 1, end - start);
    for (const key of call.keys) uses.push(numberOf(key, keys));
  }
  const json = `[${shapes.size}${[...shapes.keys()].join('')},${uses.length > keys.size && `[${uses}]`},${runs}]`;
  return { keys: [...keys.keys()], json };
}

/** Numbers distinct texts from 1, as Lua does. */
function numberOf(text: string, numbers: Map<string, number>): number {
  return numbers.get(text) ?? numbers.set(text, numbers.size + 1).size;
}
