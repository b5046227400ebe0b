import type { Logger } from '../base/logger';
import { ignore, type Maybe } from '../base/maybe';
import type { Clock, Fallback, Operation, Outcome, Reader, SharedStore, Store } from './contract';
import { Debts } from './debts';
import { Mirror } from './mirror';
import { chargedIndexes, partOf } from './operations';
import { type Answerer, Pending } from './pending';

const PAYMENTS_AT_ONCE = 512;

export interface FailoverOptions {
  onStoreError: Fallback;
  maxKeys: number;
  clock: Clock | undefined;
  logger: Logger;
  onDown(error: Error): void;
  onUp(): void;
}

/**
 * Answers from a shared store, and never fails when that does. It mirrors each answer in the process, so that in an
 * outage a client carries on from its last known count, and it tells the store afterwards what it admitted meanwhile.
 */
export class FailoverStore implements Store, Answerer {
  private readonly mirror: Mirror;
  private readonly debts: Debts;
  private readonly stopWatching: () => void;
  /** How far the shared store's clock is ahead of ours. The mirrored states are in its time. */
  private skewMs = 0;
  private lastAnsweredAt = 0;
  private readonly now: Clock;

  constructor(
    private readonly shared: SharedStore,
    private readonly options: FailoverOptions,
  ) {
    this.now = options.clock ?? (() => Date.now() + this.skewMs);
    this.mirror = new Mirror(this.now, options.maxKeys);
    this.debts = new Debts(options.maxKeys);
    this.stopWatching = shared.health.watch({
      logger: options.logger,
      onDown: options.onDown,
      onUp: (whole) => {
        this.payAll().catch(ignore);
        if (whole) options.onUp();
      },
    });
  }

  run<O extends Operation, Result>(operation: O, read: Reader<O, Result>): Maybe<Result> {
    if (!this.shared.health.isWhole && !this.reaches(operation)) {
      const outcome = this.runLocally(operation);
      this.passOnLater(operation, outcome);
      return read(operation, outcome);
    }
    if (!this.debts.isEmpty) for (const client of operation.clients) this.pay(client);
    const known = this.shared.recall?.(operation);
    return known ? read(operation, known) : this.ask(operation, read);
  }

  noteAnswer(operation: Operation, outcome: Outcome): void {
    // A whole batch has one time.
    if (outcome.now !== this.lastAnsweredAt) this.skewMs = outcome.now - Date.now();
    this.lastAnsweredAt = outcome.now;
    if (this.options.onStoreError === 'local') this.mirror.note(operation, outcome);
  }

  answerInstead(operation: Operation): Outcome {
    const outcome = this.runLocally(operation);
    // The shared store has taken on any other step, and will deliver it.
    if (operation.step === 'consume') this.passOnLater(operation, outcome);
    return outcome;
  }

  async clear(): Promise<void> {
    this.debts.clear();
    await this.mirror.clear();
    await this.shared.clear();
  }

  async close(): Promise<void> {
    await this.payAll();
    this.stopWatching();
    await this.shared.close();
  }

  private reaches({ clients }: Operation): boolean {
    return clients.every((client) => this.shared.isUp(client));
  }

  private ask<O extends Operation, Result>(operation: O, read: Reader<O, Result>): Promise<Result> {
    const pending = new Pending(this, operation, read);
    this.shared.submit(operation, pending);
    this.mirror.catchUp();
    return pending.result;
  }

  private runLocally(operation: Operation): Outcome {
    const fallback = this.options.onStoreError;
    const local: Operation = fallback === 'local' ? operation : { ...operation, step: 'peek' };
    return this.mirror.run(local, (_, { now, states }) => ({ now, states, fallback }));
  }

  /** Sees that what was done locally reaches the shared store in the end. */
  private passOnLater(operation: Operation, outcome: Outcome): void {
    const { step, checks, clients } = operation;
    if (outcome.fallback === 'local' && (step === 'consume' || step === 'charge')) {
      this.recordSpending(operation, outcome);
    } else if (step === 'refund') {
      const rest = checks.map((check, i) => ({ ...check, cost: this.debts.refund(clients[i], check) }));
      const unmet = [...rest.keys()].filter((i) => rest[i].cost > 0);
      if (unmet.length > 0) void this.send(partOf({ step, checks: rest, clients }, unmet));
    } else if (step === 'ban') {
      void this.send({ step, checks: checks.map((check) => ({ ...check, admittedAt: outcome.now })), clients });
    } else if (step === 'reset' || step === 'charge') {
      if (step === 'reset') for (const [i, check] of checks.entries()) this.debts.forgive(clients[i], check.counter);
      void this.send(operation);
    }
  }

  private recordSpending(operation: Operation, outcome: Outcome): void {
    const { checks, clients } = operation;
    const { states, now } = outcome;
    for (const i of chargedIndexes(operation, outcome)) this.debts.add(clients[i], checks[i], states[i], now);
    for (const [i, check] of checks.entries()) {
      const banMs = states[i].bannedUntil - now;
      const hasEarnedBan = check.algorithm.onRefusal !== undefined && states[i].changed && banMs > 0;
      if (hasEarnedBan)
        void this.send({ step: 'ban', checks: [{ ...check, banMs, admittedAt: now }], clients: [clients[i]] });
    }
  }

  private pay(client: string): Promise<unknown>[] {
    return this.debts.collect(client, this.now()).map((charge) => this.send(charge));
  }

  /** A few at a time, so that requests do not queue behind a long outage's debts. */
  private async payAll(): Promise<void> {
    const payments: Promise<unknown>[] = [];
    for (const client of this.debts.clients()) {
      if (this.shared.isUp(client)) for (const payment of this.pay(client)) payments.push(payment);
      if (payments.length >= PAYMENTS_AT_ONCE) await Promise.all(payments.splice(0));
    }
    await Promise.all(payments);
  }

  private send(operation: Operation): Promise<unknown> {
    return new Promise((done) => this.shared.submit(operation, { resolve: done, reject: done })).catch(ignore);
  }
}
