import { show } from '../base/errors';
import { counterOf, type Inherited, type Rule, resolveRule } from './rule';
import type { RuleSettings } from './schema';
import { conflict } from './validate';

/** How many earlier items equal the one at `index`. */
function ordinalAt(items: string[], index: number): number {
  return items.slice(0, index).filter((item) => item === items[index]).length;
}

/**
 * Resolves rules that were written together. `scope` keeps their counts apart from other lists'. The limit is no part
 * of a counter's name, so usage follows a client across plans, and across a deploy that changes the limit.
 */
export function resolveList(list: RuleSettings[], inherited: Inherited, scope: string, path: string): Rule[] {
  const rules = list.map((settings, index) => resolveRule(settings, inherited, path && `${path}[${index}].`));
  const identities = rules.map(({ algorithm, windowMs, periods }, index) => {
    const window = periods ? `${periods.unit} ${periods.timeZone}` : windowMs;
    return JSON.stringify([list[index].name ?? '', algorithm.name, window]);
  });
  const names = rules.map((rule) => rule.name);
  for (const [index, rule] of rules.entries()) {
    rule.counter = counterOf(scope, identities[index], ordinalAt(identities, index));
    const namesakes = ordinalAt(names, index);
    if (namesakes === 0) continue;
    if (list[index].name) throw conflict(`two of \`${path}\` are named ${show(rule.name)}. Give each its own name.`);
    rule.name += `-${namesakes + 1}`;
  }
  return rules;
}
