import type { Maybe } from '../../base/maybe';
import type { Share } from '../../base/shared';
import type { Clock, Operation, Outcome, SharedStore, StoreContext } from '../contract';
import type { Health } from '../health';
import { snapshot } from '../operations';
import type { Client } from './connection';
import { Keys, tagOf } from './keys';
import { KnownRefusals } from './known-refusals';
import { type Link, shareLink } from './link';
import { scanKeys } from './scan';

/** One limiter's counts on Redis. */
export class RedisStore implements SharedStore {
  readonly link: Link;
  readonly keys: Keys;
  readonly health: Health;
  private readonly share: Share<Link>;
  private readonly clock: Clock | undefined;
  private readonly refusals: KnownRefusals;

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

  run(operation: Operation): Maybe<Outcome> {
    const { step, checks, clients } = operation;
    const known = this.refusals.recall(operation);
    if (known) return known;
    if (step !== 'consume' && step !== 'peek') this.refusals.forget(operation);

    const now = this.clock?.();
    const tags = clients.map(tagOf);
    const keys = checks.map(({ counter }, i) => this.keys.state(counter, tags[i], clients[i]));
    return new Promise((resolve, reject) => {
      this.link.submit({
        operation,
        keys,
        now,
        tags,
        resolve: (outcome) => {
          this.refusals.learn(operation, outcome);
          resolve(outcome);
        },
        reject,
        resolveIfKnown: () => {
          const outcome = this.refusals.recall(operation);
          if (outcome) resolve(snapshot(operation, outcome));
          return outcome !== undefined;
        },
        abandoned: false,
        regrouped: false,
        alone: false,
      });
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
