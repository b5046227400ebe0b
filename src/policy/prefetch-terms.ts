import calendar from '../algorithms/calendar';
import fixedWindow from '../algorithms/fixed-window';
import slidingWindow from '../algorithms/sliding-window';
import type { Rule } from './rule';
import type { Settings } from './schema';
import { conflict } from './validate';

/** Throws unless quota for these rules can be taken in blocks without ever passing a limit. */
export function checkPrefetchTerms({ ban }: Settings, rules: Rule[]): void {
  const reasons: [boolean, string][] = [
    [
      rules.some(({ algorithm, hidden }) => !hidden && ![fixedWindow, slidingWindow, calendar].includes(algorithm)),
      "it needs 'fixed-window', 'sliding-window' or calendar rules: under others, a block spent later could pass the limit",
    ],
    [ban !== undefined, 'a request refused while another process holds a block would count towards a ban'],
    [rules.some((rule) => rule.limitOf), 'a block is taken under one limit, so `limit` cannot be a function'],
    [rules.some((rule) => rule.shadow), 'a block is taken from every rule at once, so none can be in shadow'],
    [
      rules.some(({ key, cost, costOf, hasFixedCost }) => {
        const [first] = rules;
        return (
          key !== first.key || cost !== first.cost || costOf !== first.costOf || hasFixedCost !== first.hasFixedCost
        );
      }),
      'a block is taken from every rule at once, so all need the same `key` and `cost`',
    ],
  ];
  const reason = reasons.find(([applies]) => applies);
  if (reason) throw conflict(`\`prefetch\` cannot be used here: ${reason[1]}. Remove one of the two.`);
}
