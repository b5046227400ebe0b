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

function amend(amendment: Amendment, state: State, check: Check, now: number): void {
  const madeAt = check.admittedAt ?? now;
  // A `reset` or an `unban` that an outage has held up leaves alone a window or a ban that began after it.
  const isOutdated = check.admittedAt !== undefined && state.at > madeAt;
  if (amendment === 'reset') {
    if (!isOutdated) forgetUsage(state);
    if (check.lastReset === true) {
      state.at = Math.max(state.at, madeAt);
      state.used = 1;
    }
  } else if (amendment === 'ban') {
    state.bannedUntil = Math.max(state.bannedUntil, madeAt + (check.banMs as number));
    // A state that only holds a ban has no real window, so its `at` is free to say when the ban began.
    if (check.windowMs === 1 && state.used === 0) state.at = Math.max(state.at, Math.min(madeAt, now));
  } else if (amendment === 'unban') {
    if (!isOutdated) state.bannedUntil = 0;
  } else {
    const time = amendment === 'charge' ? Math.min(madeAt, now) : now;
    check.algorithm.advance(state, check, time);
    if (amendment === 'charge') check.algorithm.charge(state, check, time);
    else check.algorithm.refund(state, check, time, check.admittedAt as number);
  }
  state.waitMs = 0;
  state.changed = true;
}

/** Amends the states of one request. A lockout or a last reset acts on the check just before it. */
export function amendAll(amendment: Amendment, checks: Check[], states: State[], now: number): void {
  let wasUnused = false;
  for (let i = 0; i < checks.length; i++) {
    const check = checks[i];
    let applies = true;
    if (check.lastReset === true) {
      applies = amendment === 'reset' && !wasUnused;
    } else if (amendment === 'refund' && i + 1 < checks.length && checks[i + 1].lastReset === true) {
      // A reset in the future is from before the clock stepped back.
      applies = states[i + 1].at <= (check.admittedAt as number) || states[i + 1].at > now;
    } else if (amendment === 'charge' && check.lockout === true) {
      applies = false;
      // A client starts afresh after a lockout, so a cost that is settled during one is forgotten too.
      if (i > 0 && states[i].bannedUntil > now) forgetUsage(states[i - 1]);
    }
    wasUnused = states[i].used === 0 && states[i].extra === 0;
    if (applies) amend(amendment, states[i], check, now);
  }
}
