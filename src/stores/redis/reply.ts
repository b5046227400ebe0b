import type { State } from '../../algorithms/types';
import type { Outcome } from '../contract';
import { emptyState } from '../operations';
import type { Call } from './batch';

// The other side of this wire format is driver.lua.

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
  return offset + 12;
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
  const serverNow = reply.readDoubleLE(8);
  let offset = REPLY_HEADER_BYTES;
  return calls.map(({ operation, now = serverNow }) => {
    const states = operation.checks.map((check) => {
      const state = emptyState();
      offset = readState(reply, offset, state);
      if (check.algorithm.keepsLog) sketchLog(state, state.extra);
      state.free = check.algorithm.advance(state, check, now);
      return state;
    });
    return { now, states, fallback: undefined };
  });
}
