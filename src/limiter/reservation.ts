import concurrency from '../algorithms/concurrency';
import { after, ignore, type Maybe } from '../base/maybe';
import type { Rule, RuleCheck } from '../policy/rule';
import type { Question } from '../policy/rule-set';
import type { Operation, Store } from '../stores/contract';
import { amendmentOf } from '../stores/operations';
import type { Resets } from './resets';

/** The limiter, as a reservation needs it. */
export interface Keeper {
  readonly store: Store;
  readonly resets: Resets;
  readonly waitingRoom: { wake(question: Question): void };
}

type CheckTest = (check: RuleCheck) => boolean;

/** A true cost replaces the charges that measure something, rather than count requests: those of the first kind there is. */
const MEASURES: CheckTest[] = [hasCostFunction, measuresCost, ({ rule }) => !rule.hasFixedCost];

/** What one admitted request was charged, for as long as that can still be put right. */
export class Reservation {
  /** When each quota was charged. Undefined if it was not, or has since been settled or given back. */
  private readonly open: (number | undefined)[];

  /** `admittedAt` is one time for all the checks, or one for each that was charged. */
  constructor(
    private readonly keeper: Keeper,
    private readonly question: Question,
    admittedAt: number | (number | undefined)[],
    private readonly resetsSeen: number,
  ) {
    this.open = question.checks.map((check, index) => {
      if (!isQuota(check)) return undefined;
      return typeof admittedAt === 'number' ? admittedAt : admittedAt[index];
    });
  }

  settle(cost: number): Maybe<unknown> {
    const { checks } = this.question;
    const measures = MEASURES.find((test) => checks.some((check) => isQuota(check) && test(check)));
    return this.correct(measures ?? isQuota, cost);
  }

  /** Gives back all that has not been settled. */
  cancel(): Maybe<unknown> {
    return this.correct(isQuota, 0);
  }

  /** Forgets all the client's usage under the rules that `applies` to. */
  async reset(applies: (rule: Rule) => boolean): Promise<void> {
    const { checks, clients } = this.question;
    const reset: Operation = { step: 'reset', checks: [], clients: [] };
    for (let index = 0; index < checks.length; index++) {
      if (!isQuota(checks[index]) || !applies(checks[index].rule)) continue;
      this.open[index] = undefined;
      reset.checks.push(checks[index]);
      reset.clients.push(clients[index]);
    }
    if (reset.checks.length === 0) return;
    const { store, resets, waitingRoom } = this.keeper;
    await store.run(reset, () => resets.note(reset));
    waitingRoom.wake(this.question);
  }

  private correct(applies: CheckTest, cost: number): Maybe<unknown> {
    const { store, resets, waitingRoom } = this.keeper;
    const { checks, clients } = this.question;
    const refund: Operation = { step: 'refund', checks: [], clients: [] };
    const charge: Operation = { step: 'charge', checks: [], clients: [] };
    for (let index = 0; index < checks.length; index++) {
      const check = checks[index];
      const chargedAt = this.open[index];
      if (chargedAt === undefined || !applies(check)) continue;
      this.open[index] = undefined;
      const isRefund = cost < check.cost;
      if (cost === check.cost || (isRefund && resets.since(this.resetsSeen, check.counter, clients[index]))) continue;
      const correction = isRefund ? refund : charge;
      correction.checks.push(amendmentOf(check, Math.abs(cost - check.cost), isRefund ? chargedAt : undefined));
      correction.clients.push(clients[index]);
    }
    const refunded =
      refund.checks.length > 0 && after(store.run(refund, ignore), () => waitingRoom.wake(this.question));
    if (charge.checks.length === 0) return refunded;
    return Promise.all([refunded, store.run(charge, ignore)]);
  }
}

function isQuota({ rule }: RuleCheck): boolean {
  return !rule.hidden && rule.algorithm !== concurrency;
}

function hasCostFunction({ rule }: RuleCheck): boolean {
  return rule.costOf !== undefined;
}

export function measuresCost(check: RuleCheck): boolean {
  return isQuota(check) && (hasCostFunction(check) || check.cost !== 1);
}
