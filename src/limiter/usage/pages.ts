import * as v from 'valibot';
import { WeirError, warn } from '../../base';
import { type AnyCheck, is, namesOf, noSuchRule, optionsObject, type Rule, validateArgument } from '../../config';
import { isKeptCounter, keptCounterOf, longestFlushMs, type StateName } from '../../store';
import { refuseOnOtherStore, rulesThatMayCount } from '../admin';
import type { LimiterCore } from '../core';
import type { ClientKey, UsageOptions, UsageRow } from '../types';
import { countedRows, keptRows } from './rows';

const usageOptions = optionsObject({
  rule: v.optional(is.label),
  key: v.optional(v.any()),
  ended: v.optional(is.flag, false),
});

type Pages = AsyncIterable<StateName[]> | StateName[][];

const EVICTED =
  'this export lacks some clients: there were more than `maxKeys`, so their usage was dropped. Raise `maxKeys`, or use `redis`.';

/** Whether a row is of the rule of that name. A row may also name the rule's method or route, or several plans' rules. */
export function isOfRule(row: { rule: string }, name: string, known: Rule[]): boolean {
  const isScoped = ({ scope }: Rule): boolean => row.rule === `${scope} ${name}`;
  return row.rule === name || row.rule.split(' or ').includes(name) || known.some(isScoped);
}

/** A warning for an export of ended periods that no rule keeps. Without it, an invoice job finds no rows, and bills nobody. */
export function whyNothingIsKept(
  { policy }: Pick<LimiterCore, 'policy'>,
  name: string | undefined,
): string | undefined {
  const rules = policy.rules.filter((rule) => name === undefined || rule.name === name);
  if (policy.rulesFunction || rules.length === 0 || rules.some(({ keepMs }) => keepMs)) return undefined;
  return `${name === undefined ? 'no rule keeps its' : `the rule ${name} keeps no`} usage once a period has ended. To bill from a \`calendar\` rule, give it \`soft: true\` or \`keep: '62d'\`.`;
}

/** The count and the kept usage that a client may have under each calendar rule. */
async function statesOf(
  { clients }: LimiterCore,
  key: ClientKey,
  rules: Rule[],
  field: 'counter' | 'zonedCounter',
): Promise<StateName[]> {
  const names = new Map<string, StateName>();
  for (const rule of rules) {
    const own = rule.periods && rule[field];
    if (!own) continue;
    for (const client of await clients.ids(key, rule.key))
      for (const counter of [own, keptCounterOf(own)]) names.set(counter + client, { counter, client });
  }
  return [...names.values()];
}

/**
 * Has the store move what it still holds under the counters of time zones, which a look at a state does. Otherwise a period that
 * two releases have served would be two rows.
 */
async function moveZonedStates({ policy, storage }: LimiterCore, rules: Rule[], pages: Pages): Promise<void> {
  const byZoned = new Map<string, AnyCheck[]>();
  for (const rule of rules.filter(({ zonedCounter }) => zonedCounter)) {
    const checks = policy.statesOf([rule]).flatMap(({ check }) => (check.movedFrom ? check : []));
    for (const { movedFrom } of checks) byZoned.set(movedFrom as string, checks);
  }
  if (byZoned.size === 0) return;
  for await (const names of pages) {
    const looks = names.map(({ counter, client }) => {
      const checks = byZoned.get(counter);
      return checks && storage.store.run({ step: 'peek', checks, clients: checks.map(() => client) });
    });
    if ((await Promise.all(looks)).some((look) => look?.fallback)) throw storage.health?.unavailable();
  }
}

/** The rows of an export, a page at a time. Each state that it has read is among the `names` of one page. It rejects unless it is whole. */
export async function* usagePages(
  limiter: LimiterCore,
  options: UsageOptions,
): AsyncGenerator<{ rows: UsageRow[]; names: StateName[] }> {
  const { rule, key, ended } = validateArgument(usageOptions, options, 'options');
  const { storage, policy } = limiter;
  refuseOnOtherStore(limiter, '`usage` needs `redis` to find every key');
  const notKept = ended && whyNothingIsKept(limiter, rule);
  if (notKept) warn(limiter.settings.logger, notKept);
  // What this process holds back belongs in its own export.
  await storage.store.flush(longestFlushMs(limiter.settings.timeout));
  await storage.overrides.load();
  const rules = await rulesThatMayCount(limiter, key);
  const records = storage.records();
  // For each counter, a client that would be missing if the store had made room.
  const samples = new Map<string, StateName>();
  let isKnown = rule === undefined || policy.rulesFunction !== undefined || namesOf(rules).includes(rule);
  const wanted = (found: UsageRow[]): UsageRow[] => {
    const rows = found.filter((row) => rule === undefined || isOfRule(row, rule, rules));
    // Usage outlives its rule.
    isKnown ||= rows.length > 0;
    return rows;
  };

  const pagesOf = async (field: 'counter' | 'zonedCounter'): Promise<Pages> =>
    key === undefined ? records.states() : [await statesOf(limiter, key, rules, field)];
  await moveZonedStates(limiter, rules, await pagesOf('zonedCounter'));

  for await (const names of await pagesOf('counter')) {
    for (const { counter, client } of names)
      if (isKeptCounter(counter)) samples.set(counter, { counter, client: key === undefined ? '' : client });
    for await (const rows of keptRows(limiter, names, ended)) yield { rows: wanted(rows), names: [] };
    yield { rows: ended ? [] : wanted(await countedRows(limiter, names)), names };
  }
  if (!isKnown) throw noSuchRule(rule as string, namesOf(rules));
  if ([...samples.values()].some((name) => records.mayHaveEvicted?.(name)))
    throw new WeirError('WEIR_STORE_UNAVAILABLE', EVICTED);
}
