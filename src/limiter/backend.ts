import { Shared } from '../base/shared';
import type { Settings } from '../policy/schema';
import { conflict } from '../policy/validate';
import type { Store, StoreContext } from '../stores/contract';
import { FailoverStore } from '../stores/failover';
import type { Health } from '../stores/health';
import { MemoryStore, type Tables } from '../stores/memory/memory-store';
import { PrefetchStore } from '../stores/prefetch';
import { RedisStore } from '../stores/redis/redis-store';
import type { Events } from './events';
import { Overrides } from './overrides';
import { RedisSync } from './redis-sync';

/** Where a limiter keeps its counts and its overrides. */
export interface Backend {
  store: Store;
  overrides: Overrides;
  /** Of a shared store. */
  health?: Health;
  redis?: RedisStore;
  sync?: RedisSync;
  close(): Promise<void>;
}

/** Read on each call, so that it follows a test's fake timers. */
export const systemClock = (): number => Date.now();

const countsByName = new Shared<string, { tables: Tables; overrides: Overrides }>();

function inProcess({ name, maxKeys }: Settings, { prefix, clock = systemClock }: StoreContext): Backend {
  const create = (): { tables: Tables; overrides: Overrides } => ({ tables: new Map(), overrides: new Overrides() });
  // An unnamed limiter shares with nobody, and is left for the garbage collector.
  const share = name === undefined ? undefined : countsByName.take(JSON.stringify([prefix, name]), create);
  const { tables, overrides } = share?.value ?? create();
  return { store: new MemoryStore(clock, maxKeys, tables), overrides, close: async () => void share?.release() };
}

export function openBackend(settings: Settings, context: StoreContext, events: Events): Backend {
  if (settings.redis && settings.store) throw conflict('`redis` and `store` both say where to count. Remove one.');
  const redis = settings.redis ? new RedisStore(settings.redis, context) : undefined;
  const shared = redis ?? settings.store?.open(context);
  if (!shared) return inProcess(settings, context);

  const { onStoreError, maxKeys, logger } = settings;
  const { clock } = context;
  const failover = new FailoverStore(shared, {
    onStoreError,
    maxKeys,
    logger,
    clock,
    onDown: (error) => events.emit('storeDown', error),
    onUp: () => events.emit('storeUp'),
  });
  const store = settings.prefetch ? new PrefetchStore(failover, clock) : failover;
  const overrides = new Overrides();
  const sync = redis && new RedisSync(redis, overrides, clock ?? systemClock);
  const close = (): Promise<void> => {
    sync?.stop();
    return store.close();
  };
  return { store, overrides, health: shared.health, redis, sync, close };
}
