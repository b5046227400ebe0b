import { systemClock } from '../clock';
import type { StoreContext } from '../contract';
import type { Held } from '../delivery';
import type { SharedAccess } from '../storage';
import { shareConnection } from './connection';
import { Keys, settingsPattern } from './keys';
import { OverrideSync } from './override-sync';
import type { RedisRecords } from './records';
import { RedisStore } from './redis-store';
import { scanUntagged } from './scan';

/** `target` is the `redis` option: a URL, or a library's client. */
export function openRedis(target: string | object, context: StoreContext): SharedAccess {
  const share = shareConnection(target, context.prefix, context.timeoutMs);
  const connection = share.value;
  const keys = new Keys(context.prefix, context.name);
  let records: RedisRecords | undefined;
  const overrides = new OverrideSync(connection, keys.own('overrides'), context.clock ?? systemClock, () =>
    records?.renew(),
  );
  const openRecords = (): RedisRecords => {
    records ??= new (require('./records') as typeof import('./records')).RedisRecords(
      connection,
      keys,
      overrides,
      context,
    );
    return records;
  };
  const held: Held = {
    isEmpty: () => records?.isEmpty() ?? true,
    flush: async (withinMs) => records?.flush(withinMs),
    drop: () => records?.drop(),
  };
  return {
    store: new RedisStore(connection, keys, context.clock),
    health: connection.health,
    extras: { overrides, records: openRecords, held },
    ping: () => connection.ping(),
    nextAttempt: () => connection.redis.nextAttempt(),
    release: () => {
      overrides.stop();
      records?.publisher.stop();
      share.release();
    },
  };
}

/** What named limiters have published under a prefix. Its calls reject with `WEIR_STORE_UNAVAILABLE`. */
export interface Directory {
  /** The settings of the limiter of that name, as JSON. */
  find(name: string): Promise<string | undefined>;
  /** The settings of every limiter. */
  list(): Promise<string[]>;
  close(): void;
}

export function openDirectory(target: string | object, prefix: string, timeoutMs: number): Directory {
  const share = shareConnection(target, prefix, timeoutMs);
  const read = async (key: string): Promise<string | undefined> =>
    (await share.value.command({ name: 'get', keys: [key], args: [] }))?.toString();
  return {
    find: (name) => read(new Keys(prefix, name).own('settings')),
    list: async () => {
      // A scan can give a key more than once.
      const found = new Map<string, string>();
      for await (const keys of scanUntagged(share.value, settingsPattern(prefix))) {
        for (const key of keys) {
          const label = key.slice(prefix.length + 1, key.lastIndexOf(':'));
          const settings = found.has(key) || /[:{]/.test(label) ? undefined : await read(key);
          if (settings !== undefined) found.set(key, settings);
        }
      }
      return [...found.values()];
    },
    close: () => void share.release(),
  };
}
