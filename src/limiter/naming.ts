import type { Policy } from '../policy/policy';
import type { Settings } from '../policy/schema';

const madeSoFar = new Map<string, number>();

/** What an unnamed limiter is called, but for its sequence number: `100-per-1m`. */
export function stemOf({ rules }: Policy): string {
  const names = new Set(rules.filter((rule) => !rule.hidden).map((rule) => rule.name));
  return [...names].slice(0, 3).join('+') || 'unlimited';
}

/**
 * An unnamed limiter is the nth of its kind in this process. That keeps it apart from the others here, and joins it
 * to its twin in each process that runs the same code.
 */
export function nameOf({ name }: Settings, policy: Policy): string {
  if (name !== undefined) return name;
  const stem = stemOf(policy);
  const sequence = (madeSoFar.get(stem) ?? 0) + 1;
  madeSoFar.set(stem, sequence);
  return sequence === 1 ? stem : `${stem}.${sequence}`;
}

export const MADE_IN_HANDLER =
  'a limiter with no `name` was made while handling a request. Each one counts from zero, so one made for every ' +
  'request never limits. Make it once, when the app starts, or give it a `name`.';
