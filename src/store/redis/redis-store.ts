import { groupBy, type Maybe } from '../../base';
import type { Operation } from '../../config';
import type { Clock } from '../clock';
import type { Result, SharedStore } from '../contract';
import { hasOneClient } from '../operations';
import { evalOf } from './clients';
import type { Connection } from './connection';
import { type Keys, spellingOf, tagOf, tagOfSpelling } from './keys';
import { KnownRefusals } from './known-refusals';
import { scanKeys } from './scan';

const DELETE = `for _, key in ipairs(KEYS) do redis.call('DEL', key) end`;

/** One limiter's counts on Redis. */
export class RedisStore implements SharedStore {
  readonly readsFirst = false;
  private readonly refusals: KnownRefusals;

  constructor(
    private readonly connection: Connection,
    private readonly keys: Keys,
    private readonly clock: Clock | undefined,
  ) {
    this.refusals = new KnownRefusals(clock);
  }

  run(operation: Operation): Maybe<Result> {
    const { connection, refusals } = this;
    const { step, checks, clients } = operation;
    if (step !== 'consume' && step !== 'peek') refusals.forget(operation);
    const known = refusals.recall(operation);
    if (known) return known;

    let spelling = '';
    let tag = 0;
    let hasOneTag = true;
    const keys = checks.map(({ counter }, i) => {
      if (i === 0 || clients[i] !== clients[i - 1]) {
        const previous = tag;
        spelling = spellingOf(clients[i]);
        tag = tagOfSpelling(spelling);
        hasOneTag &&= i === 0 || tag === previous;
      }
      return this.keys.state(counter, tag, spelling);
    });
    const now = this.clock?.();
    return new Promise((resolve, reject) => {
      const job = { operation, keys, now, queuedAt: connection.watchdog.now(), refusals, resolve, reject };
      connection.submit(job, hasOneTag ? tag : undefined);
    });
  }

  groupsOf(operation: Operation): number[][] | undefined {
    if (!this.connection.keepsTagsApart || hasOneClient(operation)) return undefined;
    const groups = groupBy(operation.clients.keys(), (index) => tagOf(operation.clients[index]));
    return groups.size > 1 ? [...groups.values()] : undefined;
  }

  isUp(client: string): boolean {
    return this.connection.isUp(tagOf(client));
  }

  async clear(): Promise<void> {
    const { connection } = this;
    await connection.drain();
    for await (const page of scanKeys(connection, (tag) => this.keys.statePattern(tag))) {
      const byTag = [...groupBy(page, (key) => tagOf(this.keys.nameOf(key).client))];
      await Promise.all(
        byTag.map(([tag, keys]) => connection.command(evalOf(DELETE, [...connection.firstKeys(tag), ...keys]))),
      );
    }
    this.refusals.clear();
  }

  drain(): Promise<void> {
    return this.connection.drain();
  }
}
