import { groupBy, type Maybe, mapDistinct } from '../../base';
import type { Operation } from '../../config';
import type { Clock } from '../clock';
import type { Result, SharedStore } from '../contract';
import { evalOf } from './clients';
import type { Connection } from './connection';
import { type ClientInKey, clientInKey, type Keys, tagOf } from './keys';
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

    const inKeys = mapDistinct(clients, clientInKey) as ClientInKey[];
    const keys = checks.map(({ counter }, i) => this.keys.state(counter, inKeys[i]));
    const { tag } = inKeys[0];
    const commonTag = inKeys.every((other) => other.tag === tag) ? tag : undefined;
    const now = this.clock?.();
    return new Promise((resolve, reject) => {
      const job = { operation, keys, now, queuedAt: connection.watchdog.now(), refusals, resolve, reject };
      connection.submit(job, commonTag);
    });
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
