import { forgetUsage } from './amend';
import { earnsStrike, strike } from './strikes';
import type { Check, State } from './types';

/** How long until a cost that does not fit now will fit. */
export function waitFor(state: State, check: Check, now: number): number {
  if (check.cost > check.capacity || check.limit === 0) return Infinity;
  return check.algorithm.fitsAt(state, check, now) - now;
}

/** Sets each state's `free` and `waitMs`. */
export function peek(checks: Check[], states: State[], now: number): void {
  for (let i = 0; i < checks.length; i++) {
    const check = checks[i];
    const state = states[i];
    const free = check.algorithm.advance(state, check, now);
    let waitMs = 0;
    if ((free < check.cost || check.limit === 0) && check.soft !== true) waitMs = waitFor(state, check, now);
    if (state.bannedUntil > now + waitMs) waitMs = state.bannedUntil - now;
    state.free = free;
    state.waitMs = waitMs;
  }
}

/** The index of the check that refuses the request: of those not in shadow, the one with the longest wait. */
export function refusingIndex(checks: Check[], states: State[]): number | undefined {
  let refusing: number | undefined;
  let longestMs = 0;
  for (let i = 0; i < checks.length; i++) {
    if (states[i].waitMs > longestMs && checks[i].shadow !== true) {
      refusing = i;
      longestMs = states[i].waitMs;
    }
  }
  return refusing;
}

/** Charges a request that no check refuses. A shadow rule that would refuse it is left uncharged. */
export function admit(checks: Check[], states: State[], now: number): void {
  for (let i = 0; i < checks.length; i++) {
    const check = checks[i];
    const state = states[i];
    if (check.cost > 0 && state.waitMs === 0) {
      check.algorithm.charge(state, check, now);
      state.free -= check.cost;
      state.changed = true;
    }
  }
}

/** Charges nothing. It gives a strike towards a ban, and starts the lockout of each rule that is spent. */
export function refuse(checks: Check[], states: State[], now: number, refusing: number): void {
  // Backwards, since the strikes come last and must see the refusal before a lockout clears it.
  for (let i = checks.length - 1; i >= 0; i--) {
    const check = checks[i];
    const isLockout = check.lockout === true;
    const cause = isLockout ? i - 1 : refusing;
    if (check.banLengthsMs !== undefined && cause >= 0 && checks[cause].shadow !== true) {
      const isEarned = earnsStrike(check, checks[cause], states[cause], now);
      // A request that could never fit says nothing of whether the rule is spent.
      if (isEarned && !(isLockout && states[cause].waitMs === Infinity)) {
        strike(states[i], check, now, checks[cause].windowMs);
        if (isLockout) forgetUsage(states[cause]);
      }
    }
  }
}
