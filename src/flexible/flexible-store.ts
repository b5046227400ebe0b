import type { Share } from '../base/shared';
import { digest } from '../base/text';
import { conflict } from '../policy/validate';
import { runApart } from '../stores/apart';
import type { Caller, Operation, Outcome, SharedStore, StoreContext } from '../stores/contract';
import type { Health } from '../stores/health';
import { refusingIndex } from '../stores/operations';
import type { Kind } from './kinds';
import type { Lanes } from './lanes';
import { checkLimit } from './terms';

/**
 * Text that every store keeps apart from all other text. MySQL ignores letter case, Memcached refuses spaces, and
 * rate-limiter-flexible has a use for `_`.
 */
export function keyPart(text: string): string {
  return /^[a-z\d.@+-]{1,64}$/.test(text) ? text : `~${digest(text)}`;
}

/** One limiter's counts in a store of rate-limiter-flexible. */
export class FlexibleStore implements SharedStore {
  readonly health: Health;
  private readonly name: string;
  /** Of the rules that the user wrote. Our own, such as the count of preflights, go up by one and cannot overflow. */
  private readonly counters: Set<string>;

  constructor(
    private readonly kind: Kind,
    private readonly share: Share<Lanes>,
    { name, checks }: StoreContext,
  ) {
    this.health = share.value.link.health;
    this.name = keyPart(name);
    this.counters = new Set(checks.map((check) => check.counter));
  }

  isUp(): boolean {
    return this.health.isWhole;
  }

  submit(operation: Operation, caller: Caller): void {
    const { step, checks } = operation;
    if (step === 'consume') {
      // Thrown, since a rejection would be taken for an outage.
      for (const { counter, limit } of checks) if (this.counters.has(counter)) checkLimit(this.kind, limit);
    }
    this.run(operation).then(
      (outcome) => caller.resolve(outcome),
      (error: Error) => caller.reject(error),
    );
  }

  async clear(): Promise<void> {
    throw conflict('`resetAll` cannot go with `store`, which cannot list its keys.');
  }

  async close(): Promise<void> {
    const lanes = this.share.value;
    await lanes.settled();
    if (this.share.release()) lanes.link.breaker.stop();
  }

  private run(operation: Operation): Promise<Outcome> {
    if (operation.checks.length === 1) return this.runOne(operation);
    return operation.step === 'consume' ? this.consumeSeveral(operation) : this.runSeveral(operation);
  }

  /** Looks first, so that a request that one rule refuses touches no other rule's count. */
  private async consumeSeveral(operation: Operation): Promise<Outcome> {
    const look = await this.runSeveral({ ...operation, step: 'peek' });
    return refusingIndex(operation, look) === undefined ? this.runSeveral(operation) : look;
  }

  private async runSeveral(operation: Operation): Promise<Outcome> {
    const groups = operation.checks.map((_, index) => [index]);
    const outcome = await runApart(operation, groups, (part) => this.runOne(part));
    // Seen from the earliest part's time, a window that a later part opened would be longer than it is.
    return { ...outcome, now: Date.now() };
  }

  private runOne({ step, checks: [check], clients: [client] }: Operation): Promise<Outcome> {
    return this.share.value.run(`${this.name}:${check.counter}:${keyPart(client)}`, step, check);
  }
}
