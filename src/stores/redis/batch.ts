import type { State } from '../../algorithms/types';
import type { Operation, Outcome, StoreCheck } from '../contract';
import { NO_ENTRIES } from '../operations';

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

export const EMPTY_BATCH: Batch = { keys: [], json: '[[],[]]' };

/** The sequence number and Redis' time. */
export const REPLY_HEADER_BYTES = 16;
const STATE_BYTES = 40;

function encodeCheck(check: StoreCheck): string {
  let json = `{"algorithm":"${check.algorithm.name}","limit":${check.limit},"windowMs":${check.windowMs}`;
  json += `,"capacity":${check.capacity},"cost":${check.cost}`;
  if (check.shadow) json += ',"shadow":true';
  if (check.blameless) json += ',"blameless":true';
  if (check.steps) json += `,"steps":[${check.steps}]`;
  if (check.admittedAt !== undefined) json += `,"admittedAt":${check.admittedAt}`;
  if (check.reserved !== undefined) json += `,"reserved":${check.reserved}`;
  if (check.banMs !== undefined) json += `,"banMs":${check.banMs}`;
  if (check.patienceMs !== undefined) json += `,"patienceMs":${check.patienceMs}`;
  return `${json}}`;
}

function encodeShape({ operation, now }: Call): string {
  const time = now === undefined ? '' : `,"now":${now}`;
  return `{"step":"${operation.step}","checks":[${operation.checks.map(encodeCheck)}]${time}}`;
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
 * Says each key and each shape once, however many calls have it. A run is three numbers: a shape, how many sets of keys follow,
 * and how many times over each is asked, which spares a hot key from being sent again and again.
 */
export function encodeBatch(calls: Call[]): Batch {
  const keys = new Map<string, number>();
  const uses: number[] = [];
  const shapes = new Map<string, number>();
  const runs: number[] = [];
  let shape = 0;
  for (let start = 0, end = 1; start < calls.length; start = end++) {
    const call = calls[start];
    while (end < calls.length && sameShape(call, calls[end]) && sameClients(call, calls[end])) end++;
    if (start === 0 || !sameShape(call, calls[start - 1])) {
      const json = encodeShape(call);
      shape = shapes.get(json) ?? shapes.size + 1;
      shapes.set(json, shape);
    }
    if (runs[runs.length - 3] === shape && runs[runs.length - 1] === end - start) runs[runs.length - 2]++;
    else runs.push(shape, 1, end - start);
    for (const key of call.keys) uses.push(keys.get(key) ?? keys.set(key, keys.size + 1).size);
  }
  const json = `[[${[...shapes.keys()]}],[${runs}]${uses.length > keys.size ? `,[${uses}]` : ''}]`;
  return { keys: [...keys.keys()], json };
}

/** Stands in for a log that stays on Redis. It is exact until the oldest entry leaves, and too strict after that. */
function sketchLog(state: State, oldest: number): void {
  if (state.used === 0) state.entries = [];
  else if (oldest >= state.at || state.used === 1) state.entries = [state.at, state.used];
  else state.entries = [oldest, 1, state.at, state.used - 1];
  state.extra = 0;
  state.size = state.entries.length;
}

export function decodeReply(calls: Call[], reply: Buffer): Outcome[] {
  const view = new DataView(reply.buffer, reply.byteOffset, reply.length);
  const serverNow = view.getFloat64(8, true);
  let offset = REPLY_HEADER_BYTES;
  return calls.map(({ operation, now = serverNow }) => {
    const states = operation.checks.map((check) => {
      const state: State = {
        at: view.getFloat64(offset, true),
        used: view.getFloat64(offset + 8, true),
        extra: view.getFloat64(offset + 16, true),
        bannedUntil: view.getFloat64(offset + 24, true),
        entries: NO_ENTRIES,
        size: 0,
        free: 0,
        waitMs: view.getFloat64(offset + 32, true),
        changed: false,
      };
      offset += STATE_BYTES;
      if (check.algorithm.keepsLog) sketchLog(state, state.extra);
      state.free = check.algorithm.advance(state, check, now);
      return state;
    });
    return { now, states, fallback: undefined };
  });
}
