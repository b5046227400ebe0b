import type { Check, State } from './types';

/**
 * `charge` spends without asking: a cost that turned out higher, or a request admitted while the store was away.
 * `reset` forgets usage, and leaves a ban.
 */
export type Amendment = 'charge' | 'refund' | 'reset' | 'ban';

export function amend(amendment: Amendment, state: State, check: Check, now: number): void {
  if (amendment === 'reset') {
    state.at = 0;
    state.used = 0;
    state.extra = 0;
    state.size = 0;
  } else if (amendment === 'ban') {
    state.bannedUntil = check.banMs === 0 ? 0 : (check.admittedAt ?? now) + (check.banMs as number);
  } else {
    const time = amendment === 'charge' ? Math.min(check.admittedAt ?? now, now) : now;
    check.algorithm.advance(state, check, time);
    if (amendment === 'charge') check.algorithm.charge(state, check, time);
    else check.algorithm.refund(state, check, time, check.admittedAt as number);
  }
  state.waitMs = 0;
  state.changed = true;
}
