import { createHash } from 'node:crypto';
import type { Check, State } from '../../algorithms';
import type { Operation } from '../../config';
import type { Result } from '../contract';
import { emptyState, summarizeLog } from '../operations';
import { type Command, type RedisClient, type Reply, replyCode } from './clients';
import { DRIVER } from './script.generated';

// Calls lua/driver.lua, which lists the fields of its argument.

/** The sequence number and Redis' time. */
const HEADER_BYTES = 16;
/** Starts a state that is spelled out, with its wait. Any other is in one of the twelve-byte stored layouts. */
const IN_FULL = 255;

/** An operation as Redis needs it. */
export interface BatchEntry {
  operation: Operation;
  /** One for each check. */
  keys: string[];
  /** By the user's clock, if there is one. */
  now: number | undefined;
}

export interface Batch {
  /** Each once, however many entries use it. */
  keys: string[];
  /** The script's argument, but for the fields that change each time that it is sent. */
  text: string;
}

/** The fields of a check that most lack. They go as JSON, which leaves out what is undefined. */
function rareFieldsOf(check: Check): string {
  const { shadow, soft, guard, lockout, lastReset } = check;
  const { boundaries, banLengthsMs, admittedAt, reserved, banMs, maxWaitMs } = check;
  const isPlain = !(shadow || soft || guard || lockout || lastReset || boundaries || banLengthsMs);
  if (isPlain && (admittedAt ?? reserved ?? banMs ?? maxWaitMs) === undefined) return '';
  const flags = {
    shadow: shadow || undefined,
    soft: soft || undefined,
    guard: guard || undefined,
    lockout: lockout || undefined,
    lastReset: lastReset || undefined,
  };
  return JSON.stringify(Object.assign(flags, { boundaries, banLengthsMs, admittedAt, reserved, banMs, maxWaitMs }));
}

function encodeCheck(check: Check): string {
  const { algorithm, limit, windowMs, capacity, cost } = check;
  const log = algorithm.keepsLog ? 'log' : '';
  return `${algorithm.name}\0${log}\0${limit}\0${windowMs}\0${capacity}\0${cost}\0${rareFieldsOf(check)}\0`;
}

/** Whether `encodeCheck` would give the same for both, which is far slower to find out. */
function isSameCheck(one: Check, other: Check): boolean {
  return (
    one.algorithm === other.algorithm &&
    one.windowMs === other.windowMs &&
    one.limit === other.limit &&
    one.capacity === other.capacity &&
    one.cost === other.cost &&
    one.shadow === other.shadow &&
    one.soft === other.soft &&
    one.guard === other.guard &&
    one.lockout === other.lockout &&
    one.lastReset === other.lastReset &&
    one.admittedAt === other.admittedAt &&
    one.reserved === other.reserved &&
    one.banMs === other.banMs &&
    one.boundaries === other.boundaries &&
    one.banLengthsMs === other.banLengthsMs &&
    one.maxWaitMs === other.maxWaitMs
  );
}

/** Entries in a row that ask the same share one copy of it. */
function asksTheSame({ operation: one, now }: BatchEntry, { operation: other, now: otherNow }: BatchEntry): boolean {
  if (one.step !== other.step || now !== otherNow) return false;
  if (one.checks === other.checks) return true;
  return (
    one.checks.length === other.checks.length && one.checks.every((check, i) => isSameCheck(check, other.checks[i]))
  );
}

/** `firstKeys` go before the others, and are not used. */
export function encodeBatch(entries: BatchEntry[], firstKeys: string[]): Batch {
  // From 1, as Lua counts.
  const indexByKey = new Map<string, number>();
  const indexes: number[] = [];
  const indexOf = (key: string): number => {
    const known = indexByKey.get(key);
    if (known === undefined) indexByKey.set(key, indexByKey.size + 1);
    return known ?? indexByKey.size;
  };
  firstKeys.forEach(indexOf);
  const groups: { first: BatchEntry; count: number }[] = [];
  for (const entry of entries) {
    const group = groups.at(-1);
    if (group && asksTheSame(group.first, entry)) group.count++;
    else groups.push({ first: entry, count: 1 });
    for (const key of entry.keys) indexes.push(indexOf(key));
  }
  const hasLog = groups.some(({ first }) => first.operation.checks.some(({ algorithm }) => algorithm.keepsLog));
  const isInOrder = firstKeys.length === 0 && indexes.length === indexByKey.size;
  let text = `${hasLog ? 'log' : ''}\0${isInOrder ? '' : `[${indexes}]`}\0`;
  for (const { first, count } of groups) {
    const { step, checks } = first.operation;
    text += `${step}\0${first.now ?? ''}\0${count}\0${checks.length}\0`;
    for (const check of checks) text += encodeCheck(check);
  }
  return { keys: [...indexByKey.keys()], text };
}

/** The script's argument. A batch with no sequence number leaves no receipt. */
export function argumentOf({ text }: Batch, sequence = 0): string {
  return `${Math.floor(Date.now())}\0${sequence}\0${text}`;
}

/** Returns the offset of the next state. */
function readState(reply: Buffer, offset: number, state: State): number {
  if (reply[offset] === IN_FULL) {
    state.at = reply.readDoubleLE(offset + 1);
    state.used = reply.readDoubleLE(offset + 9);
    state.extra = reply.readDoubleLE(offset + 17);
    state.bannedUntil = reply.readDoubleLE(offset + 25);
    state.waitMs = reply.readDoubleLE(offset + 33);
    return offset + 41;
  }
  // docs/format.md has the three layouts. They differ in how `used` and `extra` share six bytes.
  const layout = reply[offset] >> 3;
  const extraRange = layout === 0 ? 2 ** 24 : layout === 1 ? 2 ** 32 : 1;
  const counts = reply.readUIntBE(offset + 6, 6);
  state.at = reply.readUIntBE(offset, 6) - layout * 2 ** 43;
  state.used = Math.floor(counts / extraRange);
  state.extra = counts - state.used * extraRange;
  return offset + 12;
}

export const serverTimeOf = (reply: Buffer): number => reply.readDoubleLE(8);

/** A result for each entry, or undefined if the batch did not run. It throws if the reply is cut short. */
export function decodeReply(entries: BatchEntry[], reply: Buffer): Result[] | undefined {
  if (reply.length <= HEADER_BYTES) return undefined;
  const serverNow = serverTimeOf(reply);
  let offset = HEADER_BYTES;
  return entries.map(({ operation, now = serverNow }) => {
    const states = operation.checks.map((check) => {
      const state = emptyState();
      offset = readState(reply, offset, state);
      if (check.algorithm.keepsLog) summarizeLog(state, state.extra);
      state.free = check.algorithm.advance(state, check, now);
      return state;
    });
    return { now, states, fallback: undefined };
  });
}

const SHA = createHash('sha1').update(DRIVER).digest('hex');

/** How many times each client has sent the whole script, which is large. */
const sendings = new WeakMap<RedisClient, number>();

/** Never uses SCRIPT LOAD, which reaches one Cluster node only and which some ACLs and proxies deny. */
export function runScript(
  redis: RedisClient,
  keys: string[],
  args: string[],
  atMostOnce: boolean,
  onNoScript?: () => void,
): Promise<Reply> {
  const sentBefore = sendings.get(redis) ?? 0;
  const command: Command = { name: 'evalsha', script: SHA, keys, args, failsFast: keys.length > 1, atMostOnce };
  return redis.send(command).catch((error: Error) => {
    if (replyCode(error) !== 'NOSCRIPT') throw error;
    onNoScript?.();
    // A call that was ahead of this one has sent it meanwhile.
    if ((sendings.get(redis) ?? 0) > sentBefore) return runScript(redis, keys, args, atMostOnce, onNoScript);
    sendings.set(redis, sentBefore + 1);
    return redis.send({ ...command, name: 'eval', script: DRIVER });
  });
}
