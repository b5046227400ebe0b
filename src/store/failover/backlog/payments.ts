import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ignore } from '../../../base';
import type { Operation } from '../../../config';
import type { Health } from '../../connection';
import type { Result } from '../../contract';
import type { SplittingStore } from '../../splitting';
import type { Debts } from './debts';
import type { Outbox } from './outbox';

/** About 10 ms of work, so that requests do not queue behind a long outage's debts. */
const AT_ONCE = 1024;

/** Charges the shared store with the debts, each after the changes that the outbox holds for its client. */
export class Payments {
  /** False only when it is sure that nothing is owed or held, which spares each request the look-ups. */
  mayBeDue = false;
  /** The units that are on their way, by counter and client. */
  private readonly unconfirmed = new Map<string, number>();
  private afterOutage: Promise<void> = Promise.resolve();

  constructor(
    private readonly store: SplittingStore,
    private readonly health: Health,
    private readonly debts: Debts,
    private readonly outbox: Outbox,
    private readonly onPaid: (payment: Operation, result: Result) => void,
  ) {}

  /** What this process has admitted for a count, and the store has not confirmed. */
  unreported(counter: string, client: string): number {
    const unconfirmed = this.unconfirmed.size > 0 ? this.unconfirmed.get(counter + client) : 0;
    return this.debts.owed(counter, client) + (unconfirmed ?? 0);
  }

  /** Sends what must reach the store before the operation does. */
  payFor({ checks, clients }: Operation): void {
    for (const [i, { counter }] of checks.entries()) this.pay(counter, clients[i]);
  }

  /** It never rejects. */
  payAll(): Promise<void> {
    return this.payInPages(AT_ONCE, Infinity).catch(ignore);
  }

  /** Each hash tag of a Cluster comes back by itself. Paid side by side, their debts would outlast the timeout. */
  payAfterOutage(): void {
    this.afterOutage = this.afterOutage.then(() => this.payAll());
  }

  /** For `close()`, when no request has to get a turn in between. */
  payWithin(milliseconds: number): Promise<void> {
    return this.payInPages(4 * AT_ONCE, performance.now() + milliseconds);
  }

  /** Stops at `deadline`, and passes over clients whose part of the store is down. */
  private async payInPages(atOnce: number, deadline: number): Promise<void> {
    const sent: Promise<unknown>[] = [];
    for (const client of this.outbox.clients()) {
      for (const change of this.outbox.deliver(client)) sent.push(change);
      if (sent.length >= atOnce) await Promise.all(sent.splice(0));
    }
    for (const names of this.debts.names()) {
      for (const { counter, client } of names) {
        if (this.store.shared.isUp(client)) for (const payment of this.pay(counter, client)) sent.push(payment);
      }
      if (sent.length >= atOnce) await Promise.all(sent.splice(0));
      else if (!this.health.isAllUp) await nextTurn();
      if (performance.now() > deadline) break;
    }
    await Promise.all(sent);
    this.mayBeDue = this.debts.size + this.outbox.held.size > 0;
  }

  /** The promises never reject. */
  private pay(counter: string, client: string): Promise<unknown>[] {
    const changes = this.outbox.deliver(client);
    return [...changes, ...this.debts.collect(counter, client).map((payment) => this.send(payment))];
  }

  private async send(payment: Operation): Promise<void> {
    this.track(payment, 1);
    const finish = (result?: Result): void => {
      this.track(payment, -1);
      if (result) this.onPaid(payment, result);
    };
    // The mirror must take a payment's result and a request's in the order of the store's replies.
    await Promise.resolve(this.store.runThen(payment, this.outbox.takeOver, finish, () => finish())).catch(ignore);
  }

  private track({ checks, clients: [client] }: Operation, sign: 1 | -1): void {
    for (const { counter, cost } of checks) {
      const total = (this.unconfirmed.get(counter + client) ?? 0) + sign * cost;
      if (total > 0) this.unconfirmed.set(counter + client, total);
      else this.unconfirmed.delete(counter + client);
    }
  }
}
