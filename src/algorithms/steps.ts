import { type Amendment, amend } from './amend';
import { admit, peek, refuse } from './decide';
import type { Check, State } from './types';

// All that a store needs of the algorithms. The Redis script has these functions compiled into it.

/** `consume` checks every rule, then charges all of them or none. */
export type StepName = 'consume' | 'peek' | Amendment;

export function decide(step: 'consume' | 'peek', checks: Check[], states: State[], now: number): void {
  const refusing = peek(checks, states, now);
  if (step === 'peek') return;
  if (refusing === undefined) admit(checks, states, now);
  else refuse(checks, states, now, refusing);
}

/** What a store does, atomically, to the states of one request: `states[i]` belongs to `checks[i]`. */
export function runStep(step: StepName, checks: Check[], states: State[], now: number): void {
  if (step === 'consume' || step === 'peek') decide(step, checks, states, now);
  else for (let i = 0; i < checks.length; i++) amend(step, states[i], checks[i], now);
}

/** When nothing in the state counts any more, nor does a ban. */
export function expiryOf(state: State, check: Check): number {
  const clearAt = check.algorithm.clearAt(state, check);
  return state.bannedUntil === 0 ? clearAt : Math.max(clearAt, state.bannedUntil);
}
