import concurrency from '../algorithms/concurrency';
import { ignore } from '../base/maybe';
import type { Rule, RuleCheck } from '../policy/rule';
import type { Question } from '../policy/rule-set';
import type { Operation, Store } from '../stores/contract';
import { partOf } from '../stores/operations';
import type { Resets } from './resets';

/** The limiter, as a reservation needs it. */
export interface Keeper {
  readonly store: Store;
  readonly resets: Resets;
  readonly waitingRoom: { wake(question: Question): void };
}

/** What one admitted request was charged, for as long as that can still be put right. */
export class Reservation {
  /** The indexes of the charges that have been neither settled nor given back. */
  private open: number[];
  /** The indexes of the charges that a true cost replaces: those that measure something, rather than count requests. */
  private readonly measured: number[];

  /** `admittedAt[i]` is undefined for a check that was not charged. */
  constructor(
    private readonly keeper: Keeper,
    private readonly question: Question,
    private readonly admittedAt: (number | undefined)[],
    private readonly resetsSeen: number,
  ) {
    const { checks } = question;
    this.open = [...checks.keys()].filter((i) => admittedAt[i] !== undefined && isQuota(checks[i].rule));
    const quotas = [...checks.keys()].filter((i) => isQuota(checks[i].rule));
    const candidates = [
      quotas.filter((i) => checks[i].rule.costOf),
      quotas.filter((i) => checks[i].cost !== 1),
      quotas.filter((i) => !checks[i].rule.hasFixedCost),
    ];
    this.measured = candidates.find((indexes) => indexes.length > 0) ?? quotas;
  }

  settle(cost: number): Promise<unknown> {
    return this.correct(this.measured, cost);
  }

  /** Gives back all that has not been settled. */
  cancel(): Promise<unknown> {
    return this.correct(this.open, 0);
  }

  /** Forgets all the client's usage under the rules that `applies` to. */
  async reset(applies: (rule: Rule) => boolean): Promise<void> {
    const { checks } = this.question;
    const indexes = [...checks.keys()].filter((i) => isQuota(checks[i].rule) && applies(checks[i].rule));
    this.open = this.open.filter((index) => !indexes.includes(index));
    if (indexes.length === 0) return;
    const { store, resets, waitingRoom } = this.keeper;
    const part = partOf(this.question, indexes);
    await store.run({ ...part, step: 'reset' }, () => resets.note(part));
    waitingRoom.wake(this.question);
  }

  private async correct(indexes: number[], cost: number): Promise<void> {
    const { store, resets, waitingRoom } = this.keeper;
    const refund: Operation = { step: 'refund', checks: [], clients: [] };
    const charge: Operation = { step: 'charge', checks: [], clients: [] };
    for (const index of indexes) {
      const check = this.question.checks[index];
      if (cost === check.cost || !this.open.includes(index)) continue;
      const correction = cost < check.cost ? refund : charge;
      if (correction === refund && resets.since(this.resetsSeen, check.counter, this.question.clients[index])) continue;
      const admittedAt = correction === refund ? this.admittedAt[index] : undefined;
      correction.checks.push({ ...check, cost: Math.abs(cost - check.cost), reserved: check.cost, admittedAt });
      correction.clients.push(this.question.clients[index]);
    }
    this.open = this.open.filter((index) => !indexes.includes(index));
    await Promise.all([refund, charge].map((operation) => operation.checks.length > 0 && store.run(operation, ignore)));
    if (refund.checks.length > 0) waitingRoom.wake(this.question);
  }
}

function isQuota(rule: Rule): boolean {
  return !rule.hidden && rule.algorithm !== concurrency;
}

export function measuresCost({ rule, cost }: RuleCheck): boolean {
  return isQuota(rule) && (rule.costOf !== undefined || cost !== 1);
}
