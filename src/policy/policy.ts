import { show, WeirError } from '../base/errors';
import { adopt, type Maybe } from '../base/maybe';
import type { Clock } from '../stores/contract';
import { checkPrefetchTerms } from './prefetch-terms';
import type { Rule } from './rule';
import { type RuleBook, writeRuleBook } from './rule-book';
import { RuleSet } from './rule-set';
import type { Settings } from './schema';

/** One set for all methods, or a set for each method that is limited. */
type PlanSets = RuleSet | Map<string, RuleSet>;

function planSets(planRules: Rule[], { byMethod, ban }: RuleBook, clock: Clock): PlanSets {
  const setWith = (own: Rule[]): RuleSet => new RuleSet([...planRules, ...own, ...ban], clock);
  if (Array.isArray(byMethod)) return setWith(byMethod);
  const planOnly = planRules.length > 0 ? setWith([]) : undefined;
  const sets = new Map<string, RuleSet>();
  for (const [method, own] of byMethod) {
    const set = own.length > 0 ? setWith(own) : planOnly;
    if (set) sets.set(method, set);
  }
  return sets;
}

/** Which rules apply to a request, given its plan and its method. */
export class Policy {
  /** Every rule, of every plan and method. */
  readonly rules: Rule[];
  private readonly sets = new Map<string, PlanSets>();
  /** Of the first plan, which stands when there is no request to tell another by. */
  private readonly firstSets: PlanSets;

  constructor(
    private readonly settings: Settings,
    clock: Clock,
  ) {
    const book = writeRuleBook(settings);
    this.rules = book.all;
    for (const [plan, rules] of book.byPlan) this.sets.set(plan, planSets(rules, book, clock));
    [this.firstSets] = this.sets.values();
    if (settings.prefetch) for (const set of this.allSets()) checkPrefetchTerms(settings, set.rules);
  }

  /** The rules for a request, or undefined if it is unlimited. */
  select(subject: unknown, method: string): Maybe<RuleSet | undefined> {
    const { plan } = this.settings;
    const sets = this.firstSets;
    if (plan === undefined) return sets instanceof RuleSet ? sets : sets.get(method);
    // An unlimited method may have nothing to tell a plan by.
    if (!(sets instanceof RuleSet || sets.has(method))) return undefined;
    return adopt(plan(subject), (name) => this.setsOf(name ?? null, method)[0]);
  }

  /** The sets of a plan (by default the first), for one method or all. */
  setsOf(plan: unknown, method?: string): RuleSet[] {
    const sets = plan === undefined ? this.firstSets : this.sets.get(this.planNamed(plan));
    if (sets instanceof RuleSet) return [sets];
    return [...new Set(method === undefined ? sets?.values() : [sets?.get(method) ?? []].flat())];
  }

  allSets(): RuleSet[] {
    return [...this.sets.keys()].flatMap((plan) => this.setsOf(plan));
  }

  private planNamed(given: unknown): string {
    if (this.sets.has(given as string)) return given as string;
    const names = [...this.sets.keys()];
    const isNameLike = typeof given === 'string' || typeof given === 'number';
    const matches = names.filter((name) => isNameLike && name.toLowerCase() === String(given).trim().toLowerCase());
    if (matches.length === 1) return matches[0];
    const known = this.settings.plans ? `Use one of ${names.map(show).join(', ')}` : 'This limiter has no `plans`';
    throw new WeirError('WEIR_UNKNOWN_PLAN', `there is no plan ${show(given)}. ${known}.`);
  }
}
