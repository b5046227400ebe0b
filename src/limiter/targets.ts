import { show, WeirError } from '../base';
import { bareCheckOf, namesOf, noSuchRule, type Operation, type Rule, withLockouts } from '../config';
import type { LimiterCore } from './core';
import { lastReturnedRules, loadReturnedRules } from './last-seen';
import type { ClientKey } from './types';

// Finds the states that an operator's change is meant for.

export function refuseOnOtherStore({ storage }: LimiterCore, need: string): void {
  if (storage.kind === 'other')
    throw new WeirError('WEIR_INVALID_ARGUMENT', `${need}, and this limiter has \`store\`.`);
}

/** Every rule that may have counted the client, hidden ones too: under any plan, method or route. */
export async function rulesThatMayCount(limiter: LimiterCore, key: ClientKey | undefined): Promise<Rule[]> {
  const { policy, clients } = limiter;
  if (policy.rulesFunction) await loadReturnedRules(limiter);
  if (key === undefined || !policy.rulesFunction) return policy.knownRules();
  const own = (await clients.operation(key, 0, {}))?.checks.map((check) => check.rule);
  return [...(own ?? withLockouts(await lastReturnedRules(limiter, key))), ...policy.knownRules()];
}

/** The rules of that name with their lockouts, or all if there is no name. */
export function rulesNamed({ policy }: LimiterCore, rules: Rule[], name: string | undefined): Rule[] {
  if (name === undefined) return rules;
  const named = rules.filter((rule) => rule.name === name && (!rule.hidden || rule.hidden === 'lockout'));
  // A `rules` function may yet return a rule of any name.
  if (named.length > 0 || policy.rulesFunction) return named;
  throw noSuchRule(name, namesOf(rules));
}

/** An operation for each state that the client may have under the rules. */
export async function amendmentsFor(
  { clients, clock }: LimiterCore,
  key: ClientKey,
  rules: Rule[],
  step: Operation['step'],
): Promise<Operation[]> {
  const settings = [...new Set(rules.map((rule) => rule.key))];
  const ids = await Promise.all(settings.map((setting) => clients.ids(key, setting)));
  const byState = new Map<string, Operation>();
  for (const rule of rules) {
    for (const client of ids[settings.indexOf(rule.key)])
      byState.set(rule.counter + client, { step, checks: [bareCheckOf(rule, clock())], clients: [client] });
  }
  if (byState.size > 0 || rules.length === 0) return [...byState.values()];
  throw new WeirError('WEIR_INVALID_ARGUMENT', `the rule ${show(rules[0].name)} counts no client of that kind.`);
}
