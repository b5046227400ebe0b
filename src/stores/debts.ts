import tokenBucket from '../algorithms/token-bucket';
import type { State } from '../algorithms/types';
import { detach } from '../base/text';
import type { Operation, StoreCheck } from './contract';
import { admissionTime } from './operations';

interface Debt {
  /** Its `cost` is what is owed, and its `admittedAt` since when. */
  check: StoreCheck & { admittedAt: number };
  /** The state's `at` after the charge. Charges with the same one fell in the same window, and merge. */
  windowAt: number;
  /** From then on the charge would count for nothing. */
  lapsesAt: number;
}

/**
 * A bucket drains its charges in turn, so each is paid as of when its turn began. As of its admission, it would drain
 * in the time that belonged to earlier ones, which have lapsed and are not paid.
 */
function paymentOf({ check, lapsesAt }: Debt): StoreCheck {
  if (check.algorithm.advance !== tokenBucket.advance || check.limit === 0) return check;
  const turnBeganAt = lapsesAt - Math.ceil((check.cost * check.windowMs) / check.limit);
  return { ...check, admittedAt: Math.max(check.admittedAt, turnBeganAt) };
}

/** What the process has admitted by itself and the shared store has yet to hear of, by client and then counter. */
export class Debts {
  private readonly byClient = new Map<string, Map<string, Debt[]>>();
  private count = 0;

  constructor(private readonly maxDebts: number) {}

  get isEmpty(): boolean {
    return this.byClient.size === 0;
  }

  clients(): IterableIterator<string> {
    return this.byClient.keys();
  }

  /** Records a charge that left the local state as `state`. */
  add(client: string, check: StoreCheck, state: State, now: number): void {
    const lapsesAt = check.algorithm.clearAt(state, check);
    const last = this.byClient.get(client)?.get(check.counter)?.at(-1);
    if (last && last.lapsesAt > now && (last.windowAt === state.at || this.count >= this.maxDebts)) {
      last.check.cost += check.cost;
      last.lapsesAt = lapsesAt;
      return;
    }
    if (this.count >= this.maxDebts) this.dropOldest();
    if (!this.byClient.has(client)) this.byClient.set(detach(client), new Map());
    const counters = this.byClient.get(client) as Map<string, Debt[]>;
    const debts = counters.get(check.counter) ?? [];
    counters.set(check.counter, debts);
    for (; debts.length > 0 && debts[0].lapsesAt <= now; this.count--) debts.shift();
    debts.push({ check: { ...check, admittedAt: admissionTime(state, now) }, windowAt: state.at, lapsesAt });
    this.count++;
  }

  /** Takes a refund off the debt that it belongs to. Returns the rest, which is of a charge that the shared store has. */
  refund(client: string, { counter, cost, admittedAt = 0 }: StoreCheck): number {
    const debts = this.byClient.get(client)?.get(counter);
    const debt = debts?.findLast(({ check }) => check.admittedAt <= admittedAt);
    if (!debt) return cost;
    const met = Math.min(cost, debt.check.cost);
    debt.check.cost -= met;
    return cost - met;
  }

  forgive(client: string, counter: string): void {
    this.count -= this.byClient.get(client)?.get(counter)?.splice(0).length ?? 0;
  }

  /** Removes a client's debts, and returns the charges that pay those that still count. */
  collect(client: string, now: number): Operation[] {
    const counters = this.byClient.get(client);
    if (!counters) return [];
    this.byClient.delete(client);
    const debts = [...counters.values()].flat();
    this.count -= debts.length;
    return debts
      .filter(({ check, lapsesAt }) => check.cost > 0 && lapsesAt > now)
      .map((debt) => ({ step: 'charge', checks: [paymentOf(debt)], clients: [client] }));
  }

  clear(): void {
    this.byClient.clear();
    this.count = 0;
  }

  /** A tenth at a time, since finding the start of a Map gets slower with each entry that was deleted there. */
  private dropOldest(): void {
    for (const client of this.byClient.keys()) {
      if (this.count < this.maxDebts * 0.9) return;
      this.collect(client, Infinity);
    }
  }
}
