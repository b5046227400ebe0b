import type { Step } from './decide';
import type { Check, State } from './types';

function eachState(change: (state: State, check: Check, now: number) => void): Step {
  return (checks, states, now) => {
    for (let i = 0; i < checks.length; i++) {
      change(states[i], checks[i], now);
      states[i].waitMs = 0;
      states[i].changed = true;
    }
  };
}

/** Spends without asking: a cost that turned out higher, or a request admitted while the store was away. */
export const charge = eachState((state, check, now) => {
  const time = Math.min(check.admittedAt ?? now, now);
  check.algorithm.advance(state, check, time);
  check.algorithm.charge(state, check, time);
});

export const refund = eachState((state, check, now) => {
  check.algorithm.advance(state, check, now);
  check.algorithm.refund(state, check, now, check.admittedAt as number);
});

/** Forgets usage. A ban stays. */
export const reset = eachState((state) => {
  state.at = 0;
  state.used = 0;
  state.extra = 0;
  state.size = 0;
});

export const ban = eachState((state, check, now) => {
  state.bannedUntil = check.banMs === 0 ? 0 : (check.admittedAt ?? now) + (check.banMs as number);
});
