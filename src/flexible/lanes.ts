import type { StepName } from '../algorithms/steps';
import { ignore } from '../base/maybe';
import type { Outcome, StoreCheck } from '../stores/contract';
import type { Kind, NativeOptions } from './kinds';
import { Link } from './link';
import { BATCH_STEPS, type Defer } from './steps';
import { Tally } from './tally';

const MOST_DEFERRED = 100_000;

interface Job {
  step: StepName;
  check: StoreCheck;
  resolve(outcome: Outcome): void;
  reject(error: unknown): void;
}

/**
 * Has one call in flight for each key. What arrives meanwhile goes together in the next, so a process never races
 * itself, and one busy client cannot fill a connection pool.
 */
export class Lanes {
  readonly link: Link;
  private readonly waiting = new Map<string, Job[]>();
  private readonly draining = new Set<Promise<void>>();
  /** Amendments that wait for the store to come back. */
  private readonly deferred: (() => void)[] = [];

  constructor(
    private readonly kind: Kind,
    options: NativeOptions,
    timeoutMs: number,
  ) {
    this.link = new Link(kind, options, timeoutMs, () => {
      for (const resend of this.deferred.splice(0)) resend();
    });
  }

  run(key: string, step: StepName, check: StoreCheck): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      const job = { step, check, resolve, reject };
      if (this.waiting.get(key)?.push(job)) return;
      this.waiting.set(key, [job]);
      const drained: Promise<void> = this.drain(key).then(() => void this.draining.delete(drained));
      this.draining.add(drained);
    });
  }

  /** Resolves when all that has been asked so far is answered, or has failed. */
  async settled(): Promise<void> {
    await Promise.all(this.draining);
  }

  private async drain(key: string): Promise<void> {
    for (let jobs = this.waiting.get(key); jobs?.length; jobs = this.waiting.get(key)) {
      const { step } = jobs[0];
      const isAlike = (job: Job): boolean => job.step === step;
      this.waiting.set(
        key,
        jobs.filter((job) => !isAlike(job)),
      );
      await this.runTogether(key, step, jobs.filter(isAlike));
    }
    this.waiting.delete(key);
  }

  private async runTogether(key: string, step: StepName, jobs: Job[]): Promise<void> {
    const checks = jobs.map((job) => job.check);
    const tally = new Tally(this.link, this.kind, key, checks[0].windowMs);
    const defer: Defer = (laterStep = step, laterChecks = checks) => this.defer(key, laterStep, laterChecks);
    try {
      const outcomes = await BATCH_STEPS[step](tally, checks, defer);
      for (const [index, job] of jobs.entries()) job.resolve(outcomes[index]);
    } catch (error) {
      for (const job of jobs) job.reject(error);
    }
  }

  private defer(key: string, step: StepName, checks: StoreCheck[]): void {
    const resend = (): void => {
      for (const check of checks) this.run(key, step, check).catch(ignore);
    };
    if (!this.link.breaker.cause) resend();
    else if (this.deferred.length < MOST_DEFERRED) this.deferred.push(resend);
  }
}
