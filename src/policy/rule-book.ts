import { METHODS } from 'node:http';
import strikes from '../algorithms/strikes';
import { counterOf, type Inherited, isAddressKey, type Rule } from './rule';
import { resolveList } from './rule-list';
import type { KeySetting, RuleSettings, Settings } from './schema';
import { conflict } from './validate';

export const DEFAULT_KEY: KeySetting = ['ip'];
const ONE_RULE_OPTIONS = ['limit', 'concurrency', 'window', 'calendar', 'timeZone', 'burst'] as const;

/** A limiter's rules, by where they were written. A request must pass its plan's, its method's and the ban's. */
export interface RuleBook {
  /** A limiter with no plans has one, named `''`, with no rules. */
  byPlan: Map<string, Rule[]>;
  /** One list for all methods, or a list for each. A method that is missing is exempt, even from its plan's rules. */
  byMethod: Rule[] | Map<string, Rule[]>;
  ban: Rule[];
  all: Rule[];
}

/** The rules at the top level: the one that it is shorthand for, its `rules`, or none if all are in methods and plans. */
function topLevelRules(settings: Settings): { list: RuleSettings[]; path: string } {
  const { limit, concurrency, window, calendar, timeZone, burst, algorithm, rules, methods, plans } = settings;
  const written = ONE_RULE_OPTIONS.find((option) => settings[option] !== undefined);
  if (rules && written)
    throw conflict(`\`${written}\` cannot go with \`rules\`. Move it into each rule that needs it.`);
  if (rules) return { list: rules, path: 'rules' };
  if ((methods || plans) && limit === undefined && concurrency === undefined) {
    if (written) throw conflict(`\`${written}\` has no \`limit\` beside it. Add one, or move it into each rule.`);
    return { list: [], path: '' };
  }
  return { list: [{ limit, concurrency, window, calendar, timeZone, burst, algorithm }], path: '' };
}

/** A ban falls on the top-level key. Without one: on the address, unless no rule counts addresses. */
function banRules({ ban, key }: Settings, rules: Rule[]): Rule[] {
  if (!ban || rules.length === 0) return [];
  return [
    {
      name: 'ban',
      counter: counterOf('ban'),
      algorithm: strikes,
      limit: ban.after,
      windowMs: 1,
      key: key ?? (rules.find((rule) => isAddressKey(rule.key)) ?? rules[0]).key,
      cost: 0,
      hasFixedCost: true,
      shadow: false,
      hidden: true,
      banLengthsMs: ban.for,
    },
  ];
}

export function writeRuleBook(settings: Settings): RuleBook {
  const { name, plans, plan, methods, algorithm, cost, key = DEFAULT_KEY } = settings;
  if (!plans !== !plan)
    throw conflict('`plans` and `plan` need each other: the rules by name, and a function to pick one.');
  const inherited: Inherited = { algorithm, cost, key };
  const top = topLevelRules(settings);
  const resolveTop = (scope: string): Rule[] => {
    const rules = resolveList(top.list, inherited, scope, top.path);
    // The rule that the top level is shorthand for goes by the limiter's name.
    return name && !settings.rules ? rules.map((rule) => ({ ...rule, name })) : rules;
  };

  const byPlan = new Map<string, Rule[]>();
  for (const [planName, list] of Object.entries(plans ?? { '': [] })) {
    byPlan.set(planName, resolveList(list, inherited, 'plan', `plans.${planName}`));
  }
  const byMethod = methods ? new Map<string, Rule[]>() : resolveTop('');
  if (methods && byMethod instanceof Map) {
    for (const method of new Set([...Object.keys(methods), ...METHODS])) {
      const list = methods[method];
      if (list) byMethod.set(method, resolveList(list, inherited, method, `methods.${method}`));
      else if (list === undefined && method !== 'HEAD') byMethod.set(method, resolveTop(method));
    }
    const getRules = byMethod.get('GET');
    if (getRules && methods.HEAD === undefined) byMethod.set('HEAD', getRules);
  }

  const written = [...new Set([...byPlan.values(), ...byMethod.values()].flat())];
  const ban = banRules(settings, written);
  return { byPlan, byMethod, ban, all: [...written, ...ban] };
}
