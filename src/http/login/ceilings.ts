import { warnOnce, withHelp } from '../../base';
import {
  checkOf,
  countsOf,
  type Extension,
  type FeatureStates,
  type Policy,
  type Question,
  type Rule,
  resolveRules,
} from '../../config';
import { type Feature, type LimiterCore, withOverrides } from '../../limiter';
import { countedBy, ruleCounting } from './keys';

const MINUTE_MS = 60_000;
const CEILINGS = {
  pair: { name: 'name-and-address-ceiling', limit: 20, window: 15 * MINUTE_MS },
  address: { name: 'address-ceiling', limit: 1000, window: 15 * MINUTE_MS },
  name: { name: 'name-ceiling', limit: 100, window: 60 * MINUTE_MS },
};
const HOW_TO_TELL = withHelp(
  'loginLimiter has refused a login because it cannot tell your successes from your failures, and so limits both. Where you check the password, call req.rateLimit.succeed() or req.rateLimit.fail(). Successes are then never limited. If you do so already, your app has answered many logins with a 5xx, and those are limited too.',
  'right-passwords-are-refused',
);

export const isCeiling = ({ isQuiet }: Rule): boolean => isQuiet === true;

function ceilingOver({ key, limit, shadow, soft }: Rule): Rule {
  const own = CEILINGS[countedBy(key)];
  const settings = {
    ...own,
    limit: Math.max(own.limit, typeof limit === 'number' ? limit : 0),
    shadow: shadow || soft,
  };
  return { ...resolveRules([settings], { key }, '')[0], isQuiet: true };
}

/** The rules that bound guesses in an app whose wrong passwords look like right ones. There is one over each failure rule. */
export class Ceilings implements FeatureStates {
  readonly rules: Rule[];

  constructor(policy: Policy) {
    this.rules = policy.rules.map(ceilingOver);
  }

  /** For an attempt whose response will be read. */
  addTo(question: Question): Question {
    return question.layout.extend(question, this.slots);
  }

  featureFor(limiter: LimiterCore): Feature {
    const warn = warnOnce(limiter.settings.logger);
    return {
      // A `peek` says whether an attempt whose response is read would pass.
      before: (question) => (question.step === 'peek' ? withOverrides(limiter, this.addTo(question)) : question),
      after({ allowed, details: { operation, result } }) {
        if (allowed) return;
        const refusing = countsOf(operation).filter(({ index }) => result.states[index].waitMs > 0);
        if (refusing.length > 0 && refusing.every(({ check }) => isCeiling(check.rule))) warn(HOW_TO_TELL);
      },
    };
  }

  private readonly slots: Extension = ({ rules }) =>
    rules.map((rule) => {
      const ceiling = ruleCounting(countedBy(rule.key), this.rules) as Rule;
      const limitUnder = (given: number): number =>
        Math.max(ceiling.limit as number, typeof rule.limit === 'number' ? rule.limit : given);
      return { key: rule.key, rule, check: ({ limit }) => checkOf(ceiling, limitUnder(limit), 1, 0) };
    });
}
