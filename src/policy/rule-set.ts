import { show, WeirError } from '../base/errors';
import { adopt, after, type Maybe, mapDistinct } from '../base/maybe';
import type { Clock, Operation } from '../stores/contract';
import { checkOf, type Rule, type RuleCheck } from './rule';
import type { KeySetting } from './schema';
import { COUNT_ADVICE, toCount, type UserFunction } from './values';

/** What a limiter asks of its store. */
export type Question = Operation<RuleCheck>;

/** Finds the client that a key setting names in a request, or in whatever else is being limited. */
export type ClientFinder<Subject> = (key: KeySetting, subject: Subject) => Maybe<string>;

function callForCount(option: string, userFunction: UserFunction, subject: unknown): Maybe<number> {
  return adopt(userFunction(subject), (result) => {
    const count = toCount(result);
    if (count !== undefined) return count;
    throw new WeirError('WEIR_INVALID_RESULT', `the \`${option}\` function returned ${show(result)}: ${COUNT_ADVICE}.`);
  });
}

/** The rules that one request must pass, all or nothing. */
export class RuleSet {
  private readonly keys: KeySetting[];
  private readonly hasOneKey: boolean;
  private readonly hasFunctions: boolean;
  /** The latest checks. While they stay the same they are reused, which also lets a batch say them once. */
  private latest: RuleCheck[];
  private readonly hasCalendar: boolean;
  /** The checks, if they are the same for every request. */
  private readonly constant: RuleCheck[] | undefined;

  constructor(
    readonly rules: Rule[],
    private readonly clock: Clock,
  ) {
    this.keys = rules.map((rule) => rule.key);
    this.hasOneKey = this.keys.every((key) => key === this.keys[0]);
    this.hasFunctions = rules.some((rule) => rule.limitOf || rule.costOf);
    this.hasCalendar = rules.some((rule) => rule.periods);
    const now = this.hasCalendar ? clock() : 0;
    this.latest = rules.map((rule) => checkOf(rule, rule.limit, rule.cost, now));
    this.constant = this.hasFunctions || this.hasCalendar ? undefined : this.latest;
  }

  /** What to ask the store about `subject`. A `cost` that is given replaces those that the options work out. */
  question<Subject>(subject: Subject, find: ClientFinder<Subject>, cost?: number): Maybe<Question> {
    const clients = this.clients(subject, find);
    if (this.constant !== undefined && cost === undefined && !(clients instanceof Promise)) {
      return { step: 'consume', checks: this.constant, clients };
    }
    return this.questionInFull(subject, clients, cost);
  }

  /** The checks as far as they are known with no request to call the user's functions on. */
  checks(cost?: number, costs?: number[]): RuleCheck[] {
    const { rules } = this;
    const now = this.hasCalendar ? this.clock() : 0;
    for (let i = 0; i < rules.length; i++) {
      const rule = rules[i];
      const ownCost = rule.hasFixedCost ? rule.cost : (cost ?? costs?.[i] ?? rule.cost);
      const check = this.latest[i];
      const isSamePeriod = rule.periods === undefined || rule.periods.around(now) === check.steps;
      if (check.limit !== rule.limit || check.cost !== ownCost || !isSamePeriod)
        this.latest = this.latest.with(i, checkOf(rule, rule.limit, ownCost, now));
    }
    return this.latest;
  }

  private clients<Subject>(subject: Subject, find: ClientFinder<Subject>): Maybe<string[]> {
    const { keys } = this;
    if (!this.hasOneKey) return this.severalClients(subject, find);
    const client = find(keys[0], subject);
    if (typeof client !== 'string') return client.then(this.forEveryRule);
    return keys.length === 1 ? [client] : this.forEveryRule(client);
  }

  private severalClients<Subject>(subject: Subject, find: ClientFinder<Subject>): Maybe<string[]> {
    return mapDistinct(this.keys, (key) => find(key, subject));
  }

  private readonly forEveryRule = (client: string): string[] => this.keys.map(() => client);

  private questionInFull(subject: unknown, found: Maybe<string[]>, cost: number | undefined): Maybe<Question> {
    return after(found, (clients): Maybe<Question> => {
      if (!this.hasFunctions) return { step: 'consume', checks: this.checks(cost), clients };
      const { rules } = this;
      const countsOf = (option: string, sources: (UserFunction | number)[]): Maybe<number[]> =>
        mapDistinct(sources, (source) => (typeof source === 'number' ? source : callForCount(option, source, subject)));
      const limitSources = rules.map((rule) => rule.limitOf ?? rule.limit);
      const costSources = rules.map((rule) => cost ?? rule.costOf ?? rule.cost);
      return after(countsOf('limit', limitSources), (limits) =>
        after(countsOf('cost', costSources), (costs): Question => {
          for (let i = 0; i < rules.length; i++) rules[i].limit = limits[i];
          return { step: 'consume', checks: this.checks(cost, costs), clients };
        }),
      );
    });
  }
}
