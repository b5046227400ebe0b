import concurrency, { SLOT_RETRY_MS } from '../algorithms/concurrency';
import { expiryOf } from '../algorithms/steps';
import type { State } from '../algorithms/types';
import type { RuleCheck } from '../policy/rule';
import type { RuleStatus } from './types';

function statusOf(check: RuleCheck, state: State, now: number): RuleStatus {
  const isBanned = state.bannedUntil > now;
  const clearInMs = Math.max(expiryOf(state, check) - now, 0);
  return {
    name: check.rule.name,
    limit: check.limit,
    remaining: isBanned || state.free < 0 ? 0 : state.free,
    resetMs: check.algorithm === concurrency && !isBanned ? Math.min(clearInMs, SLOT_RETRY_MS) : clearInMs,
  };
}

/** The status of each check, in order. Hidden checks come last, and only the credential guard's refusal shows one. */
export function statusesOf(checks: RuleCheck[], states: State[], now: number): RuleStatus[] {
  const statuses = [statusOf(checks[0], states[0], now)];
  for (let i = 1; i < checks.length; i++) {
    const isShown = !checks[i].rule.hidden || (checks[i].blameless && states[i].waitMs > 0);
    if (isShown) statuses.push(statusOf(checks[i], states[i], now));
  }
  return statuses;
}

/** The index of the check that a status is of. */
export function checkIndexOf(position: number, checks: RuleCheck[]): number {
  return checks[position].rule.hidden ? checks.length - 1 : position;
}

/** The position of the tightest status: an enforced rule's, with the longest wait, then least left, then latest reset. */
export function tightestOf(statuses: RuleStatus[], checks: RuleCheck[], states: State[]): number {
  let tightest = 0;
  for (let position = 1; position < statuses.length; position++) {
    const index = checkIndexOf(position, checks);
    const lead =
      Number(checks[tightest].shadow) - Number(checks[index].shadow) ||
      states[index].waitMs - states[tightest].waitMs ||
      statuses[tightest].remaining - statuses[position].remaining ||
      statuses[position].resetMs - statuses[tightest].resetMs;
    if (lead > 0) tightest = position;
  }
  return tightest;
}
