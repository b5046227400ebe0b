import { checkOf, MAX_COUNT, type Operation, printableId } from '../config';
import type { LimiterCore } from './core';
import { amendmentsFor, refuseOnOtherStore, rulesNamed, rulesThatMayCount } from './targets';
import type { OverrideTarget } from './types';

/** The operation with the limits that overrides give it. */
export function withOverrides({ storage, clock }: LimiterCore, operation: Operation): Operation {
  const now = clock();
  let { checks } = operation;
  for (const [i, { rule, cost, anchor }] of operation.checks.entries()) {
    const override = rule.hidden
      ? undefined
      : storage.control.overrides.find(printableId(operation.clients[i]), rule.name, now);
    if (override)
      checks = checks.with(
        i,
        checkOf(rule, Math.min(override.limit * (rule.overrideFactor ?? 1), MAX_COUNT), cost, now, anchor),
      );
  }
  return checks === operation.checks ? operation : { ...operation, checks };
}

/** The clients that a target means, or `['']` for everyone. With `mayBeGone`, its rule need not be one of ours. */
async function clientsOf(
  limiter: LimiterCore,
  { rule: name, key }: OverrideTarget,
  mayBeGone: boolean,
): Promise<string[]> {
  refuseOnOtherStore(limiter, 'overrides need `redis` to reach other processes');
  const visible = (await rulesThatMayCount(limiter, key)).filter((rule) => !rule.hidden);
  const rules = mayBeGone && !visible.some((rule) => rule.name === name) ? visible : rulesNamed(limiter, visible, name);
  if (key === undefined) return [''];
  const ids =
    rules.length > 0
      ? (await amendmentsFor(limiter, key, rules, 'peek')).map(({ clients }) => clients[0])
      : await limiter.clients.ids(key, limiter.policy.book.inherited.key);
  return [...new Set(ids.map(printableId))];
}

export async function setOverride(
  limiter: LimiterCore,
  target: OverrideTarget,
  limit: number,
  durationMs: number | undefined,
): Promise<void> {
  const { storage, clock } = limiter;
  const { rule = '' } = target;
  const until = durationMs === undefined ? null : clock() + durationMs;
  for (const client of await clientsOf(limiter, target, false)) {
    storage.control.overrides.makeRoom(client, clock());
    await storage.control.setOverride(rule, client, { rule, client, limit, until });
  }
}

export async function clearOverride(limiter: LimiterCore, target: OverrideTarget): Promise<void> {
  const { control } = limiter.storage;
  if (target.rule !== undefined) await control.load();
  // An override outlives a deploy that removes its rule.
  const isOverridden = control.overrides.list(limiter.clock()).some(({ rule }) => rule === target.rule);
  for (const client of await clientsOf(limiter, target, isOverridden))
    await control.setOverride(target.rule ?? '', client, undefined);
}
