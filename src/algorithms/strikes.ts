import type { Algorithm, Check, State } from './types';

const DAY_MS = 86400000;

function forgottenAt(state: State): number {
  return state.used > 0 || state.extra > 0 ? Math.max(state.at, state.bannedUntil) + DAY_MS : 0;
}

export function earnsStrike(check: Check, refusedBy: Check, waitMs: number): boolean {
  return refusedBy.blameless !== true && waitMs > (check.patienceMs ?? 0);
}

function strike(state: State, check: Check, now: number, windowMs: number): void {
  if (now < state.bannedUntil) return;
  if (state.used === 0 || now >= state.at + windowMs) {
    state.at = now;
    state.used = 0;
  }
  state.used += 1;
  state.changed = true;
  if (state.used < check.limit) return;
  const lengths = check.steps as number[];
  state.extra = Math.min(state.extra + 1, lengths.length);
  state.bannedUntil = now + lengths[state.extra - 1];
  state.used = 0;
}

/**
 * Counts refusals, and starts a ban at `check.limit` of them within the window of the rule that refuses.
 * `used` is the refusals since `at`, and `extra` how far up `check.steps` the client has climbed.
 */
const strikes: Algorithm = {
  name: 'strikes',

  advance: (state, check, now) => {
    if (now >= forgottenAt(state)) {
      state.used = 0;
      state.extra = 0;
    }
    return check.limit;
  },

  fitsAt: (_state, _check, now) => now,
  charge: (state, check, now) => strike(state, check, now, check.windowMs),
  refund: () => {},
  clearAt: forgottenAt,

  onRefusal: (state, check, now, refusedBy, waitMs) => {
    if (earnsStrike(check, refusedBy, waitMs)) strike(state, check, now, refusedBy.windowMs);
  },
};

export default strikes;
