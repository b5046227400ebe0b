import { clearInterval, setInterval } from 'node:timers';
import { runStep } from '../algorithms/steps';
import type { State } from '../algorithms/types';
import { ignore, type Maybe } from '../base/maybe';
import type { Clock, Operation, Outcome, Reader, Store, StoreCheck } from './contract';
import { admissionTime, amendmentOf, hasOneClient, refusingIndex, snapshot } from './operations';

/** A block is at most this share of what its key has left, so blocks shrink to nothing near the limit. */
const SHARE_OF_WHAT_IS_LEFT = 1 / 16;
/** Blocks go back this often, spent or not, so that idle quota and resets made elsewhere are not held up for long. */
const ROUND_MS = 500;
const MAX_ACCOUNTS = 10_000;

/** Quota that the store has charged and this process has yet to spend. */
interface Block {
  checks: StoreCheck[];
  /** As the store has them, less what is `left`. */
  states: State[];
  left: number;
  admittedAt: number[];
  /** The end of the first window to close. Quota is never carried into the next. */
  closesAt: number;
  /** Our clock plus this is never behind the store's. */
  skewMs: number;
}

interface Account {
  client: string;
  /** Units asked for in this round, and in the one before. */
  demand: number;
  earlierDemand: number;
  /** The least that any rule had left, when last heard. */
  free: number;
  block: Block | undefined;
  fetching: Promise<unknown> | undefined;
}

function sameLimits(some: StoreCheck[], others: StoreCheck[]): boolean {
  if (some === others) return true;
  return (
    some.length === others.length &&
    some.every((c, i) => c.counter === others[i].counter && c.limit === others[i].limit)
  );
}

/**
 * Takes quota for busy keys in blocks, and spends it without a round trip. A block is charged before it is spent, and
 * spent only in the window that was charged, so the limit is never passed. The price: other processes cannot use it.
 */
export class PrefetchStore implements Store {
  /** By the last check's counter, which tells the rules of one HTTP method from another's, and then by client. */
  private readonly accounts = new Map<string, Map<string, Account>>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock | undefined,
  ) {}

  run<O extends Operation, Result>(operation: O, read: Reader<O, Result>): Maybe<Result> {
    if (operation.step !== 'consume') return this.runOther(operation, read);
    const account = hasOneClient(operation) ? this.account(operation) : undefined;
    if (!account) return this.store.run(operation, read);
    account.demand += operation.checks[0].cost;
    return this.consume(account, operation, read);
  }

  async clear(): Promise<void> {
    await this.returnAll();
    await this.store.clear();
  }

  async close(): Promise<void> {
    await this.returnAll();
    await this.store.close();
  }

  private consume<O extends Operation, Result>(account: Account, operation: O, read: Reader<O, Result>): Maybe<Result> {
    const { block } = account;
    const { cost } = operation.checks[0];
    if (block && block.left >= cost && sameLimits(block.checks, operation.checks)) {
      const now = this.timeFor(block);
      if (now < block.closesAt) {
        block.left -= cost;
        runStep('consume', operation.checks, block.states, now);
        return read(operation, { now, states: block.states, fallback: undefined });
      }
    }
    return this.consumeWithoutBlock(account, operation, read);
  }

  private consumeWithoutBlock<O extends Operation, Result>(
    account: Account,
    operation: O,
    read: Reader<O, Result>,
  ): Maybe<Result> {
    if (!account.fetching) {
      void this.giveBack(account);
      const wanted = Math.min(Math.max(account.demand, account.earlierDemand), account.free * SHARE_OF_WHAT_IS_LEFT);
      if (wanted < operation.checks[0].cost + 1)
        return this.store.run(operation, (_, outcome) => read(operation, this.note(account, operation, outcome)));
      account.fetching = this.fetch(account, operation, Math.floor(wanted)).finally(() => {
        account.fetching = undefined;
      });
    }
    return account.fetching.then(() => this.consume(account, operation, read));
  }

  private async fetch(account: Account, { checks, clients }: Operation, size: number): Promise<void> {
    const request: Operation = { step: 'consume', checks: checks.map((check) => ({ ...check, cost: size })), clients };
    const askedAt = Date.now();
    const outcome = await this.store.run(request, snapshot);
    const { now, states, fallback } = this.note(account, request, outcome);
    if (refusingIndex(request, outcome) !== undefined || (fallback && fallback !== 'local')) return;
    const ends = checks.map((c, i) => Math.min(c.algorithm.clearAt(states[i], c), states[i].at + c.windowMs));
    const admittedAt = states.map((state) => admissionTime(state, now));
    for (const state of states) state.used -= size;
    account.block = { checks, states, left: size, admittedAt, closesAt: Math.min(...ends), skewMs: now - askedAt + 1 };
    // A block that cannot be used must not be asked for again and again.
    if (this.timeFor(account.block) >= account.block.closesAt) account.free = 0;
    if (fallback) void this.giveBack(account);
  }

  private timeFor(block: Block): number {
    return this.clock ? this.clock() : Date.now() + block.skewMs;
  }

  private note(account: Account, operation: Operation, outcome: Outcome): Outcome {
    const usable = !outcome.fallback && refusingIndex(operation, outcome) === undefined;
    account.free = usable ? Math.min(...operation.checks.map((_, index) => outcome.states[index].free)) : 0;
    return outcome;
  }

  /** A peek, a reset or a ban must see the client's true count, and must not be outlived by a block. */
  private runOther<O extends Operation, Result>(operation: O, read: Reader<O, Result>): Maybe<Result> {
    if (operation.step === 'charge' || operation.step === 'refund') return this.store.run(operation, read);
    const accounts = [...this.accounts.values()].flatMap((byClient) => byClient.get(operation.clients[0]) ?? []);
    return this.settle(accounts).then(() => this.store.run(operation, read));
  }

  private account({ checks, clients }: Operation): Account | undefined {
    const { counter } = checks[checks.length - 1];
    const known = this.accounts.get(counter)?.get(clients[0]);
    if (known) return known;
    const byClient = this.accounts.get(counter) ?? new Map<string, Account>();
    if (byClient.size >= MAX_ACCOUNTS) return undefined;
    const account = { client: clients[0], demand: 0, earlierDemand: 0, free: 0, block: undefined, fetching: undefined };
    this.accounts.set(counter, byClient.set(clients[0], account));
    this.timer ??= setInterval(() => this.endRound(), ROUND_MS).unref();
    return account;
  }

  private endRound(): void {
    for (const [counter, byClient] of this.accounts) {
      for (const account of byClient.values()) {
        void this.giveBack(account);
        if (account.demand <= 1 && !account.fetching) byClient.delete(account.client);
        account.earlierDemand = account.demand;
        account.demand = 0;
      }
      if (byClient.size === 0) this.accounts.delete(counter);
    }
    if (this.accounts.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }

  private returnAll(): Promise<unknown> {
    return this.settle([...this.accounts.values()].flatMap((byClient) => [...byClient.values()]));
  }

  private async settle(accounts: Account[]): Promise<void> {
    await Promise.allSettled(accounts.map((account) => account.fetching));
    await Promise.all(accounts.map((account) => this.giveBack(account)));
  }

  private giveBack(account: Account): Maybe<unknown> {
    const { block, client } = account;
    account.block = undefined;
    if (!block || block.left === 0) return;
    const checks = block.checks.map((check, i) => amendmentOf(check, block.left, block.admittedAt[i]));
    return this.store.run({ step: 'refund', checks, clients: checks.map(() => client) }, ignore);
  }
}
