import type { Request } from 'express';
import fixedWindow from '../algorithms/fixed-window';
import type { Engine } from '../limiter/engine';
import { counterOf, type Rule } from '../policy/rule';
import { RuleSet } from '../policy/rule-set';
import type { KeySetting } from '../policy/schema';
import { MAX_COUNT, toCount } from '../policy/values';

const ALLOWANCE = 10;

export function isPreflight({ method, headers }: Request): boolean {
  return method === 'OPTIONS' && headers['access-control-request-method'] !== undefined;
}

function tenfold(count: number): number {
  return Math.min(count * ALLOWANCE, MAX_COUNT);
}

function preflightRule(rule: Rule, key: KeySetting): Rule {
  const { limitOf } = rule;
  // A function of the user's may well need the credential that a preflight never has.
  const lenientLimit = async (req: unknown): Promise<number> => {
    try {
      return tenfold(toCount(await limitOf?.(req)) ?? rule.limit);
    } catch {
      return tenfold(rule.limit);
    }
  };
  return {
    ...rule,
    counter: counterOf('preflight', rule.counter),
    // A browser's request waits for its preflight, which must not be held as well.
    algorithm: rule.algorithm.holdMs ? fixedWindow : rule.algorithm,
    limit: tenfold(rule.limit),
    limitOf: limitOf && lenientLimit,
    overrideFactor: ALLOWANCE,
    burst: rule.burst === undefined || rule.algorithm.holdMs ? undefined : tenfold(rule.burst),
    key,
    cost: 1,
    costOf: undefined,
  };
}

/** What a set lets through in the long run, in units a millisecond. */
function rateOf(set: RuleSet): number {
  const binding = set.checks().filter(({ rule }) => !rule.hidden && !rule.shadow);
  return Math.min(...binding.map(({ limit, windowMs }) => limit / windowMs));
}

/**
 * A CORS preflight spends no quota, but anyone can send one, so they have a count of their own: by address, at ten
 * times the limits that OPTIONS would have under the most generous plan, since a preflight has no credential to tell
 * its own by. Undefined if OPTIONS is unlimited.
 */
export function preflightRules({ policy, clock, settings }: Engine, addressKey: KeySetting): RuleSet | undefined {
  const sets = Object.keys(settings.plans ?? { '': [] }).flatMap((plan) => policy.setsOf(plan, 'OPTIONS'));
  const [set] = sets.sort((a, b) => rateOf(b) - rateOf(a));
  const visible = set?.rules.filter((rule) => !rule.hidden) ?? [];
  const rules = visible.map((rule) => preflightRule(rule, addressKey));
  return rules.length > 0 ? new RuleSet(rules, clock) : undefined;
}
