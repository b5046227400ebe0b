import type { Check, State } from './types';

/** Something that a store does, atomically, to the states of one request: `states[i]` belongs to `checks[i]`. */
export type Step = (checks: Check[], states: State[], now: number) => void;

// On Redis each read of a field or a length is a look-up, so these two read each once.

/** Sets each state's `free` and `waitMs`. Returns the index of the enforced rule with the longest wait, if any objects. */
export function peek(checks: Check[], states: State[], now: number): number | undefined {
  const count = checks.length;
  let refusing: number | undefined;
  for (let i = 0; i < count; i++) {
    const check = checks[i];
    const state = states[i];
    const free = check.algorithm.advance(state, check, now);
    let waitMs = 0;
    if (free < check.cost || (free <= 0 && check.limit === 0)) {
      const hopeless = check.cost > check.capacity || check.limit === 0;
      waitMs = hopeless ? Infinity : check.algorithm.fitsAt(state, check, now) - now;
    }
    if (state.bannedUntil > now + waitMs) waitMs = state.bannedUntil - now;
    state.free = free;
    state.waitMs = waitMs;
    if (waitMs > 0 && check.shadow !== true && (refusing === undefined || waitMs > states[refusing].waitMs)) {
      refusing = i;
    }
  }
  return refusing;
}

/** Checks every rule, then charges all of them or none. A shadow rule that objects is left uncharged. */
export function consume(checks: Check[], states: State[], now: number): void {
  const count = checks.length;
  const refusing = peek(checks, states, now);
  for (let i = 0; i < count; i++) {
    const check = checks[i];
    const state = states[i];
    if (refusing === undefined) {
      const cost = check.cost;
      if (cost > 0 && state.waitMs === 0) {
        check.algorithm.charge(state, check, now);
        state.free -= cost;
        state.changed = true;
      }
    } else if (check.algorithm.onRefusal !== undefined) {
      check.algorithm.onRefusal(state, check, now, checks[refusing], states[refusing].waitMs);
      if (state.bannedUntil > now) state.waitMs = state.bannedUntil - now;
    }
  }
}
