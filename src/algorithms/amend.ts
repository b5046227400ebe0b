import type { Check, State } from './types';

/**
 * `charge` spends without asking: a cost that turned out higher, or a request that a process admitted by itself.
 * `reset` forgets usage, and leaves a ban. `ban` never shortens one.
 */
export type Amendment = 'charge' | 'refund' | 'reset' | 'ban' | 'unban';

export function forgetUsage(state: State): void {
  state.at = 0;
  state.used = 0;
  state.extra = 0;
  state.size = 0;
  state.waitMs = 0;
  state.changed = true;
}

export function amend(amendment: Amendment, state: State, check: Check, now: number): void {
  if (amendment === 'reset') {
    forgetUsage(state);
    if (check.lastReset === true) {
      state.at = check.admittedAt ?? now;
      state.used = 1;
    }
  } else if (amendment === 'ban') {
    state.bannedUntil = Math.max(state.bannedUntil, (check.admittedAt ?? now) + (check.banMs as number));
  } else if (amendment === 'unban') {
    state.bannedUntil = 0;
  } else {
    const time = amendment === 'charge' ? Math.min(check.admittedAt ?? now, now) : now;
    check.algorithm.advance(state, check, time);
    if (amendment === 'charge') check.algorithm.charge(state, check, time);
    else check.algorithm.refund(state, check, time, check.admittedAt as number);
  }
  state.waitMs = 0;
  state.changed = true;
}
