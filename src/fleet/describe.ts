import concurrency from '../algorithms/concurrency';
import type { Engine } from '../limiter/engine';
import { isOfMiddleware } from '../limiter/publisher';
import type { Rule } from '../policy/rule';
import type { RuleSet } from '../policy/rule-set';
import type { KeyPart } from '../policy/schema';
import { perDuration } from '../policy/wording';
import type { LimiterReport, RuleReport } from './reports';

function keyPartText(part: KeyPart): string {
  if (typeof part === 'function') return 'function';
  return typeof part === 'object' ? `header ${part.header}` : part;
}

function periodOf({ algorithm, periods, windowMs }: Rule): string | null {
  if (algorithm === concurrency) return null;
  return periods ? `calendar ${periods.unit}` : perDuration(windowMs);
}

/** A limiter's rules and overrides, as people read them. */
export function describeLimiter({ name, policy, settings, backend, clock }: Engine): LimiterReport {
  const plans = Object.keys(settings.plans ?? {});
  const methods = Object.keys(settings.methods ?? {});
  const describeRule = (rule: Rule): RuleReport => {
    const isIn = (sets: RuleSet[]): boolean => sets.some((set) => set.rules.includes(rule));
    const ownMethods = methods.filter((method) => isIn(policy.setsOf(undefined, method)));
    const ownPlans = plans.filter((plan) => isIn(policy.setsOf(plan)));
    const isOfPlan = methods.length > 0 && plans.length > 0 && ownPlans.length < plans.length;
    return {
      name: rule.name,
      algorithm: rule.algorithm.name,
      limit: rule.limitOf ? null : rule.limit,
      per: periodOf(rule),
      // With no request, the key is whatever the caller passes.
      key: isOfMiddleware(settings) ? rule.key.map(keyPartText).join(' + ') : 'key',
      shadow: rule.shadow || settings.shadow === true,
      plans: ownPlans,
      methods: methods.length === 0 || isOfPlan ? [] : ownMethods.length > 0 ? ownMethods : ['other methods'],
    };
  };
  // The top-level rule is repeated for each method that is not listed.
  const distinct = new Map<string, RuleReport>();
  for (const report of policy.rules.filter((rule) => !rule.hidden).map(describeRule)) {
    distinct.set(JSON.stringify(report), report);
  }
  return { name, rules: [...distinct.values()], plans, overrides: backend.overrides.list(clock()) };
}
