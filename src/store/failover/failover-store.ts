import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ignore, type Logger, type Maybe, plural, warn } from '../../base';
import type { Operation, RuleCheck } from '../../config';
import { type Clock, StoreClock } from '../clock';
import { type Fallback, NoAnswer, type Result, type SharedStore, type Store } from '../contract';
import { MemoryStore, Tables } from '../memory';
import { chargedIndexes, partOf, startsBan } from '../operations';
import { Debts } from './debts';
import type { Health } from './health';
import { forMirror } from './mirror';
import { Outbox } from './outbox';
import { SyncTimer } from './sync-timer';

/** About 10 ms of work, so that requests do not queue behind a long outage's debts. */
const PAYMENTS_AT_ONCE = 1024;
/** How long `close()` goes on delivering to a store that answers, unless `timeout` is longer. */
const LEAST_FLUSH_MS = 1500;
/** Under `syncEvery`, a process holds at most this share of what a client had left. */
const UNREPORTED_SHARE = 1 / 16;

export interface FailoverOptions {
  onStoreError: Fallback;
  maxKeys: number;
  timeoutMs: number;
  syncEveryMs: number | undefined;
  clock: Clock | undefined;
  logger: Logger;
  onLateCharge(operation: Operation, result: Result): void;
}

/**
 * Answers from a shared store, and never fails when that does. It keeps a mirror of each answer in memory. In an outage
 * a client carries on from the mirror, and what it is admitted is a debt, which is paid when the store is back.
 * `syncEvery` does the same on purpose, and pays once a period.
 */
export class FailoverStore implements Store {
  /** The mirror's states are in the store's time. */
  private readonly clock: StoreClock;
  private readonly mirror: MemoryStore;
  private readonly debts: Debts;
  private readonly outbox: Outbox;
  private readonly syncTimer: SyncTimer | undefined;
  /** Under `syncEvery`: the units of payments that are on their way, by counter and client. */
  private readonly unconfirmed = new Map<string, number>();
  private readonly stopWatching: () => void;
  /** False only when it is sure that nothing is owed or held, which spares each request the look-ups. */
  private mayOwe = false;
  private paying: Promise<void> = Promise.resolve();

  constructor(
    private readonly shared: SharedStore,
    private readonly health: Health,
    private readonly options: FailoverOptions,
  ) {
    const { maxKeys, syncEveryMs } = options;
    this.clock = new StoreClock(options.clock);
    const { now } = this.clock;
    this.mirror = new MemoryStore(now, new Tables(now, maxKeys));
    this.debts = new Debts(now, maxKeys, syncEveryMs === undefined ? 0 : syncEveryMs + 1000);
    this.outbox = new Outbox(shared, now, (operation, result) => this.noteDelivery(operation, result));
    const payAll = (): void => void this.payAll(PAYMENTS_AT_ONCE, Infinity).catch(ignore);
    this.syncTimer = syncEveryMs === undefined ? undefined : new SyncTimer(syncEveryMs, payAll);
    this.stopWatching = health.watch({ onUp: () => this.payAfterOutage() });
  }

  run(operation: Operation): Maybe<Result> {
    const isDown = !this.health.isWhole && !operation.clients.every((client) => this.shared.isUp(client));
    if (isDown) return this.runLocally(operation, this.options.onStoreError);
    if (this.syncTimer && this.fitsUnreported(operation)) return this.runLocally(operation, undefined);

    if (this.mayOwe) for (const [i, { counter }] of operation.checks.entries()) this.pay(counter, operation.clients[i]);
    const result = this.outbox.attempt(operation);
    if (!(result instanceof Promise)) return result;
    const note = (answer: Result): Result => this.noteAnswer(operation, answer);
    return result.then(note, (failure: unknown) =>
      this.outbox.recover(operation, failure).then(note, (noAnswer: unknown) => this.fallBack(operation, noAnswer)),
    );
  }

  async clear(): Promise<void> {
    // A call that is bound to fail must not forget what is owed.
    if (!this.health.isWhole) throw this.health.unavailable();
    this.debts.clear();
    this.outbox.clear();
    await this.mirror.clear();
    await this.shared.clear();
  }

  async flush(): Promise<void> {
    await this.payAll(4 * PAYMENTS_AT_ONCE, performance.now() + Math.max(LEAST_FLUSH_MS, this.options.timeoutMs));
    await this.shared.drain();
  }

  /** Warns of what the store will never hear of. */
  close(): void {
    this.stopWatching();
    this.syncTimer?.stop();
    const lost = this.debts.size + this.outbox.held.size + this.outbox.dropped;
    if (lost === 0) return;
    warn(
      this.options.logger,
      `close() dropped the unreported usage or changes of ${plural(lost, 'count')}: the store did not take them in time.`,
    );
    this.debts.clear();
    this.outbox.clear();
  }

  private noteAnswer(operation: Operation, result: Result): Result {
    this.clock.set(result.now);
    if (this.options.onStoreError !== 'local' && !this.syncTimer) return result;
    this.mirror.copy(operation, result);
    if (!this.syncTimer) return result;
    // The store's states lack what this process has admitted since it asked.
    for (const [i, check] of operation.checks.entries()) {
      const client = operation.clients[i];
      const cost = this.unreported(check.counter, client);
      if (cost > 0)
        this.mirror.run({ step: 'charge', checks: [{ ...check, cost, admittedAt: undefined }], clients: [client] });
    }
    return result;
  }

  private noteDelivery(operation: Operation, result: Result): void {
    if (operation.step === 'charge') this.options.onLateCharge(operation, result);
  }

  private fallBack(operation: Operation, failure: unknown): Result {
    if (!(failure instanceof NoAnswer)) throw failure;
    this.mayOwe = true;
    const { onStoreError } = this.options;
    const result = this.runOnMirror(operation, onStoreError);
    // The outbox has taken charge of any other step.
    if (operation.step === 'consume' && onStoreError === 'local')
      this.recordSpending(operation, result, failure.presumedRun);
    return result;
  }

  private runOnMirror(operation: Operation, fallback: Fallback | undefined): Result {
    const isCounted = fallback === undefined || fallback === 'local';
    const result = this.mirror.run(isCounted ? forMirror(operation) : { ...operation, step: 'peek' });
    result.fallback = fallback;
    return result;
  }

  /** Runs an operation on the mirror, and sees that it reaches the shared store in the end. */
  private runLocally(operation: Operation, fallback: Fallback | undefined): Result {
    const { step, checks, clients } = operation;
    const result = this.runOnMirror(operation, fallback);
    if (step === 'peek') return result;
    this.mayOwe = true;
    const isCounted = fallback === undefined || fallback === 'local';
    if (step === 'consume' || (step === 'charge' && isCounted && checks[0].algorithm.kind !== 'once')) {
      if (isCounted) this.recordSpending(operation, result, []);
    } else if (step === 'refund') {
      const rest = checks.map((check, i) => ({ ...check, cost: this.debts.refund(clients[i], check) }));
      const unmet = [...rest.keys()].filter((i) => rest[i].cost > 0);
      if (unmet.length > 0) this.outbox.post(partOf({ step, checks: rest, clients }, unmet));
    } else if (step === 'ban') {
      this.outbox.post({ step, checks: checks.map((check) => ({ ...check, admittedAt: result.now })), clients });
    } else {
      this.post(operation);
    }
    return result;
  }

  private post(operation: Operation): void {
    const { step, checks, clients } = operation;
    if (step === 'reset') for (const [i, { counter }] of checks.entries()) this.debts.forgive(counter, clients[i]);
    this.outbox.post(operation);
  }

  private recordSpending(operation: Operation, result: Result, presumedRun: RuleCheck[]): void {
    const { checks, clients } = operation;
    const { states, now } = result;
    for (const i of chargedIndexes(operation, result)) {
      if (!presumedRun.includes(checks[i])) this.debts.add(clients[i], checks[i], states[i], now);
    }
    this.syncTimer?.start();
    for (let i = 0; i < checks.length; i++) {
      if (!states[i].changed || !startsBan(checks[i], states[i], now)) continue;
      const ban = { ...checks[i], banMs: states[i].bannedUntil - now, admittedAt: now };
      this.post({ step: 'ban', checks: [ban], clients: [clients[i]] });
      if (ban.lockout) this.post(partOf({ ...operation, step: 'reset' }, [i - 1]));
    }
  }

  /** What this process has admitted for a count, and the store has not confirmed. */
  private unreported(counter: string, client: string): number {
    return (
      this.debts.owed(counter, client) + (this.unconfirmed.size > 0 ? (this.unconfirmed.get(counter + client) ?? 0) : 0)
    );
  }

  /** Whether `syncEvery` may answer from the mirror. Only the store ever refuses. */
  private fitsUnreported(operation: Operation): boolean {
    const { step, checks, clients } = operation;
    if (checks.some(({ algorithm }) => algorithm.kind === 'concurrency' || algorithm.kind === 'once')) return false;
    if (step !== 'consume' && step !== 'charge') return step === 'refund';
    const { states } = this.mirror.run({ step: 'peek', checks, clients });
    return checks.every(({ counter, capacity, cost, soft, shadow, rule }, i) => {
      if (states[i].waitMs > 0 && !shadow) return false;
      if (rule.hidden && cost === 0) return true;
      const held = this.unreported(counter, clients[i]);
      // A rule that never refuses cannot admit too much, so it goes on without waiting past its limit too.
      const left = soft || shadow ? capacity : Math.min(capacity, states[i].free + held);
      return held + Math.max(cost, 1) <= left * UNREPORTED_SHARE;
    });
  }

  /** Sends what is held for a client, and then its debts under one counter. The promises never reject. */
  private pay(counter: string, client: string): Promise<unknown>[] {
    const changes = this.outbox.deliver(client);
    return [...changes, ...this.debts.collect(counter, client).map((payment) => this.sendPayment(payment))];
  }

  private async sendPayment(payment: Operation): Promise<void> {
    const [{ counter, cost }] = payment.checks;
    const key = counter + payment.clients[0];
    const count = (units: number): void => {
      const total = (this.unconfirmed.get(key) ?? 0) + units;
      if (total > 0) this.unconfirmed.set(key, total);
      else this.unconfirmed.delete(key);
    };
    if (this.syncTimer) count(cost);
    // In the same turn of the promise queue as `run` notes an answer, so that the mirror takes them in order.
    const noteResult = (result: Result | undefined): void => {
      if (this.syncTimer) count(-cost);
      if (result) this.noteDelivery(payment, this.noteAnswer(payment, result));
    };
    await Promise.resolve(this.outbox.attempt(payment))
      .then(noteResult, (failure: unknown) =>
        this.outbox.recover(payment, failure).then(noteResult, () => noteResult(undefined)),
      )
      .catch(ignore);
  }

  /** Each hash tag of a Cluster comes back by itself. Paid side by side, their debts would outlast the timeout. */
  private payAfterOutage(): void {
    this.paying = this.paying.then(() => this.payAll(PAYMENTS_AT_ONCE, Infinity)).catch(ignore);
  }

  /** Pays a page at a time, and stops at `deadline` or where the store is down. */
  private async payAll(atOnce: number, deadline: number): Promise<void> {
    const sent: Promise<unknown>[] = [];
    for (const client of [...this.outbox.held.keys()]) {
      for (const change of this.outbox.deliver(client)) sent.push(change);
      if (sent.length >= atOnce) await Promise.all(sent.splice(0));
    }
    for (const names of this.debts.names()) {
      for (const { counter, client } of names) {
        if (this.shared.isUp(client)) for (const payment of this.pay(counter, client)) sent.push(payment);
      }
      if (sent.length >= atOnce) await Promise.all(sent.splice(0));
      else if (!this.health.isWhole) await nextTurn();
      if (performance.now() > deadline) break;
    }
    await Promise.all(sent);
    this.mayOwe = this.debts.size + this.outbox.held.size > 0;
  }
}
