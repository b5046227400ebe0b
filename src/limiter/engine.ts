import { performance } from 'node:perf_hooks';
import concurrency from '../algorithms/concurrency';
import { show, WeirError } from '../base/errors';
import { after, type Maybe } from '../base/maybe';
import { Policy } from '../policy/policy';
import type { Question } from '../policy/rule-set';
import type { Settings } from '../policy/schema';
import type { UserFunction } from '../policy/values';
import type { Clock, Outcome, Store } from '../stores/contract';
import { chargedIndexes, undoOf } from '../stores/operations';
import { type Backend, openBackend, systemClock } from './backend';
import { Events } from './events';
import { Leases } from './leases';
import { nameOf } from './naming';
import { Publisher } from './publisher';
import { Resets } from './resets';
import { type Issuer, Verdict } from './verdict';
import { type Attempt, type Patience, WaitingRoom } from './waiting-room';

/** The stored format has 43 bits for a time, which reach past the year 2200. */
const LATEST_TIME = 2 ** 43 - 2 ** 39;

function checkedClock(clock: UserFunction): Clock {
  return () => {
    const now = clock();
    if (typeof now === 'number' && now >= 0 && now < LATEST_TIME) return Math.floor(now);
    throw new WeirError(
      'WEIR_INVALID_RESULT',
      `the \`clock\` function returned ${show(now)}: return epoch milliseconds.`,
    );
  };
}

/** Turns a question into a decision. The middleware and the limiter's methods both stand on it. */
export class Engine implements Issuer {
  readonly name: string;
  readonly shadow: boolean;
  readonly clock: Clock;
  readonly policy: Policy;
  readonly events: Events;
  readonly backend: Backend;
  readonly store: Store;
  readonly waitingRoom = new WaitingRoom();
  readonly resets = new Resets();
  private readonly leases: Leases | undefined;
  private readonly attempt: Attempt = (question) => this.decide(question);
  /** Until the overrides have first been read from Redis: true, or the attempt that the first requests wait for. */
  private loading: boolean | Promise<void>;

  constructor(readonly settings: Settings) {
    const userClock = settings.clock && checkedClock(settings.clock);
    this.clock = userClock ?? systemClock;
    this.shadow = settings.shadow ?? false;
    this.policy = new Policy(settings, this.clock);
    this.name = nameOf(settings, this.policy);
    this.events = new Events(settings.logger);
    const checks = this.policy.allSets().flatMap((set) => set.checks());
    const { prefix, timeout: timeoutMs, prefetch } = settings;
    const context = { name: this.name, prefix, timeoutMs, clock: userClock, prefetch, checks };
    this.backend = openBackend(settings, context, this.events);
    this.store = this.backend.store;
    this.loading = this.backend.sync !== undefined;
    const hasSlots = this.policy.rules.some((rule) => rule.algorithm === concurrency);
    this.leases = hasSlots ? new Leases(this.store, this.clock) : undefined;
    this.startSync();
  }

  /** Decides a request for good: waits for quota if there is `patience`, and tells the listeners. */
  admit(question: Question, patience?: Patience, attempt: Attempt = this.attempt): Maybe<Verdict> {
    const mayWait = patience !== undefined && !this.shadow;
    const verdict = mayWait ? this.waitingRoom.wait(question, attempt, patience) : attempt(question);
    return this.events.isHeard ? after(verdict, (final) => this.announce(final)) : verdict;
  }

  /** Asks the store once. */
  decide(asked: Question): Maybe<Verdict> {
    if (this.loading !== false) return this.decideOnceLoaded(asked);
    const { overrides } = this.backend;
    const question = overrides.isEmpty ? asked : overrides.apply(asked, this.clock);
    if (this.leases !== undefined) this.leases.renewIfDue();
    const verdict = this.store.run(question, this.read);
    if (this.events.isHeard && verdict instanceof Promise && this.events.has('storeLatency')) return this.time(verdict);
    return verdict;
  }

  async close(): Promise<void> {
    this.waitingRoom.close();
    await this.loading;
    await this.leases?.close();
    await this.backend.close();
  }

  private startSync(): void {
    const { redis, sync } = this.backend;
    if (!redis || !sync) return;
    sync.onChange = () => this.waitingRoom.wakeAll();
    if (this.settings.name === undefined) return;
    const publisher = new Publisher(redis.keys, this.settings, this.policy.rules);
    sync.chores.add((client) => publisher.publish(client));
  }

  private decideOnceLoaded(question: Question): Maybe<Verdict> {
    const { sync } = this.backend;
    if (this.loading === true) {
      this.loading =
        sync?.hasLoaded === false &&
        sync.load().then(() => {
          this.loading = false;
        });
    }
    return this.loading ? this.loading.then(() => this.decide(question)) : this.decide(question);
  }

  private time(pending: Promise<Verdict>): Promise<Verdict> {
    const askedAt = performance.now();
    return pending.then((verdict) => {
      if (!verdict.degraded) this.events.emit('storeLatency', performance.now() - askedAt);
      return verdict;
    });
  }

  private readonly read = (question: Question, outcome: Outcome): Verdict => {
    const verdict = new Verdict(this, question, outcome);
    if (this.leases !== undefined && verdict.grounds.isCharged) this.holdSlots(this.leases, verdict, outcome);
    return verdict;
  };

  private holdSlots(leases: Leases, { grounds }: Verdict, outcome: Outcome): void {
    const { question } = grounds;
    const slots = chargedIndexes(question, outcome).filter((index) => question.checks[index].algorithm === concurrency);
    if (slots.length === 0) return;
    const lease = leases.hold(undoOf(question, outcome, slots));
    grounds.release = async () => {
      await leases.release(lease);
      this.waitingRoom.wake(question);
    };
  }

  private announce(verdict: Verdict): Verdict {
    this.events.emit(verdict.outcome === 'unavailable' ? 'refused' : verdict.outcome, verdict);
    return verdict;
  }
}
