import type { Check, State } from './types';

function waitFor(state: State, check: Check, now: number): number {
  if (check.cost > check.capacity || check.limit === 0) return Infinity;
  return check.algorithm.fitsAt(state, check, now) - now;
}

/** Sets each state's `free` and `waitMs`. Returns the index of the enforced rule with the longest wait, if any objects. */
export function peek(checks: Check[], states: State[], now: number): number | undefined {
  let refusing: number | undefined;
  for (let i = 0; i < checks.length; i++) {
    const check = checks[i];
    const state = states[i];
    const free = check.algorithm.advance(state, check, now);
    let waitMs = 0;
    if (free < check.cost || (free <= 0 && check.limit === 0)) waitMs = waitFor(state, check, now);
    if (state.bannedUntil > now + waitMs) waitMs = state.bannedUntil - now;
    state.free = free;
    state.waitMs = waitMs;
    if (waitMs > 0 && check.shadow !== true && (refusing === undefined || waitMs > states[refusing].waitMs)) {
      refusing = i;
    }
  }
  return refusing;
}

/** Charges a request that `peek` found no enforced objection to. A shadow rule that objects is left uncharged. */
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

/** Charges nothing, and tells the rules that count refusals. */
export function refuse(checks: Check[], states: State[], now: number, refusing: number): void {
  for (let i = 0; i < checks.length; i++) {
    const check = checks[i];
    const state = states[i];
    if (check.algorithm.onRefusal !== undefined) {
      check.algorithm.onRefusal(state, check, now, checks[refusing], states[refusing].waitMs);
      if (state.bannedUntil > now) state.waitMs = state.bannedUntil - now;
    }
  }
}
