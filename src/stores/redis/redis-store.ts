import type { Share } from '../../base/shared';
import type { Caller, Clock, Operation, Outcome, SharedStore, StoreContext } from '../contract';
import type { Health } from '../health';
import { sameStates } from '../operations';
import type { Client } from './connection';
import { Keys, tagOf } from './keys';
import { KnownRefusals } from './known-refusals';
import { type Link, shareLink } from './link';
import { type Placement, place } from './placement';
import { scanKeys } from './scan';

/** One limiter's counts on Redis. */
export class RedisStore implements SharedStore {
  readonly link: Link;
  readonly keys: Keys;
  readonly health: Health;
  private readonly share: Share<Link>;
  private readonly clock: Clock | undefined;
  private readonly refusals: KnownRefusals;
  /** A hot key's next operation needs no new one. */
  private latest: Placement | undefined = undefined;

  constructor(target: string | Client, { name, prefix, timeoutMs, clock }: StoreContext) {
    this.share = shareLink(target, prefix, timeoutMs);
    this.link = this.share.value;
    this.health = this.link.health;
    this.keys = new Keys(prefix, name);
    this.clock = clock;
    this.refusals = new KnownRefusals(clock);
  }

  isUp(client: string): boolean {
    return this.link.isUp(tagOf(client));
  }

  recall(operation: Operation): Outcome | undefined {
    return this.refusals.recall(operation);
  }

  submit(operation: Operation, caller: Caller): void {
    const { step } = operation;
    const { refusals } = this;
    if (step !== 'consume' && step !== 'peek') refusals.forget(operation);

    if (!this.latest || !sameStates(this.latest.operation, operation)) this.latest = place(operation, this.keys);
    const { keys, hash, tags } = this.latest;
    this.link.submit({
      operation,
      keys,
      now: this.clock?.(),
      hash,
      tags,
      caller,
      refusals,
      abandoned: false,
      regrouped: false,
      alone: false,
    });
  }

  async clear(): Promise<void> {
    const { link } = this;
    await link.reach();
    for await (const keys of scanKeys(link, this.keys.statePattern(link.connection.keyPrefix))) {
      // One command reaches one slot, and our keys that share all before `}` share a slot.
      const groups = new Map<string, string[]>();
      for (const key of keys) {
        const stem = key.slice(0, key.indexOf('}'));
        if (!groups.get(stem)?.push(key)) groups.set(stem, [key]);
      }
      await link.command((client) => Promise.all(Array.from(groups.values(), (group) => client.del(group))));
    }
    this.refusals.clear();
  }

  async close(): Promise<void> {
    await this.link.drain();
    this.share.release();
  }
}
