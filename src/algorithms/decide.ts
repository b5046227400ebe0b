import type { Check, State } from './types';

/** Something that a store does, atomically, to the states of one request: `states[i]` belongs to `checks[i]`. */
export type Step = (checks: Check[], states: State[], now: number) => void;

/** Sets each state's `free` and `waitMs`. Returns the index of the enforced rule with the longest wait, if any objects. */
export function peek(checks: Check[], states: State[], now: number): number | undefined {
  let refusing: number | undefined;
  for (let i = 0; i < checks.length; i++) {
    const check = checks[i];
    const state = states[i];
    let waitMs = 0;
    state.free = check.algorithm.advance(state, check, now);
    if (state.free < check.cost || check.limit === 0) {
      const hopeless = check.cost > check.capacity || check.limit === 0;
      waitMs = hopeless ? Infinity : check.algorithm.fitsAt(state, check, now) - now;
    }
    if (state.bannedUntil > now + waitMs) waitMs = state.bannedUntil - now;
    state.waitMs = waitMs;
    if (waitMs > 0 && check.shadow !== true && (refusing === undefined || waitMs > states[refusing].waitMs)) {
      refusing = i;
    }
  }
  return refusing;
}

/** Checks every rule, then charges all of them or none. A shadow rule that objects is left uncharged. */
export function consume(checks: Check[], states: State[], now: number): void {
  const refusing = peek(checks, states, now);
  for (let i = 0; i < checks.length; i++) {
    const check = checks[i];
    const state = states[i];
    if (refusing === undefined) {
      if (state.waitMs === 0 && check.cost > 0) {
        check.algorithm.charge(state, check, now);
        state.free -= check.cost;
        state.changed = true;
      }
    } else if (check.algorithm.onRefusal !== undefined) {
      check.algorithm.onRefusal(state, check, now, checks[refusing], states[refusing].waitMs);
      if (state.bannedUntil > now) state.waitMs = state.bannedUntil - now;
    }
  }
}
