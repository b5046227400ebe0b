import { checkOf, MAX_COUNT, type Operation, printableId } from '../config';
import type { Parts } from './parts';
import { amendmentsFor, refuseOnOtherStore, rulesNamed, rulesThatMayCount } from './targets';
import type { OverrideTarget } from './types';

/** The operation with the limits that overrides give it. */
export function withOverrides({ storage, clock }: Parts, operation: Operation): Operation {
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
async function clientsOf(parts: Parts, { rule: name, key }: OverrideTarget, mayBeGone: boolean): Promise<string[]> {
  refuseOnOtherStore(parts, 'overrides need `redis` to reach other processes');
  const visible = (await rulesThatMayCount(parts, key)).filter((rule) => !rule.hidden);
  const rules = mayBeGone && !visible.some((rule) => rule.name === name) ? visible : rulesNamed(parts, visible, name);
  if (key === undefined) return [''];
  const ids =
    rules.length > 0
      ? (await amendmentsFor(parts, key, rules, 'peek')).map(({ clients }) => clients[0])
      : await parts.clients.ids(key, parts.policy.book.inherited.key);
  return [...new Set(ids.map(printableId))];
}

export async function setOverride(
  parts: Parts,
  target: OverrideTarget,
  limit: number,
  durationMs: number | undefined,
): Promise<void> {
  const { storage, clock } = parts;
  const { rule = '' } = target;
  const until = durationMs === undefined ? null : clock() + durationMs;
  for (const client of await clientsOf(parts, target, false)) {
    storage.control.overrides.makeRoom(client, clock());
    await storage.control.setOverride(rule, client, { rule, client, limit, until });
  }
}

export async function clearOverride(parts: Parts, target: OverrideTarget): Promise<void> {
  const { control } = parts.storage;
  if (target.rule !== undefined) await control.load();
  // An override outlives a deploy that removes its rule.
  const isOverridden = control.overrides.list(parts.clock()).some(({ rule }) => rule === target.rule);
  for (const client of await clientsOf(parts, target, isOverridden))
    await control.setOverride(target.rule ?? '', client, undefined);
}
