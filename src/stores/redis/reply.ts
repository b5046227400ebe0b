import type { State } from '../../algorithms/types';
import type { Outcome } from '../contract';
import { emptyState, NO_ENTRIES } from '../operations';
import type { Call } from './batch';

// The other side of this wire format is driver.lua for the header, and run.lua for the states.

/** The sequence number and Redis' time. */
export const REPLY_HEADER_BYTES = 16;
/** Starts a state that is spelled out, with its wait. Any other is in one of the twelve-byte stored layouts. */
const IN_FULL = 255;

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
  const layout = reply[offset] >> 3;
  const extraRange = layout === 0 ? 2 ** 24 : layout === 1 ? 2 ** 32 : 1;
  const counts = reply.readUIntBE(offset + 6, 6);
  state.at = reply.readUIntBE(offset, 6) - layout * 2 ** 43;
  state.used = Math.floor(counts / extraRange);
  state.extra = counts - state.used * extraRange;
  state.bannedUntil = 0;
  state.waitMs = 0;
  return offset + 12;
}

/** Stands in for a log that stays on Redis. It is exact until the oldest entry leaves, and too strict after that. */
function sketchLog(state: State): number[] {
  const { at, used, extra: oldest } = state;
  state.extra = 0;
  if (used === 0) return [];
  return oldest >= at || used === 1 ? [at, used] : [oldest, 1, at, used - 1];
}

/** Reused from one outcome to the next. */
const states: State[] = [];

/** Hands each call its outcome, which is good until the next is read. */
export function readReply<C extends Call>(calls: C[], reply: Buffer, take: (call: C, outcome: Outcome) => void): void {
  const serverNow = reply.readDoubleLE(8);
  let offset = REPLY_HEADER_BYTES;
  for (const call of calls) {
    const { checks } = call.operation;
    const now = call.now ?? serverNow;
    for (let i = 0; i < checks.length; i++) {
      if (i === states.length) states.push(emptyState());
      const state = states[i];
      const check = checks[i];
      offset = readState(reply, offset, state);
      state.entries = check.algorithm.keepsLog ? sketchLog(state) : NO_ENTRIES;
      state.size = state.entries.length;
      state.free = check.algorithm.advance(state, check, now);
    }
    take(call, { now, states, fallback: undefined });
  }
}
