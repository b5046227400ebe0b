import type { Settings } from '../config';
import { longestFlushMs, type StoreContext } from './contract';
import { Delivery, type Held } from './delivery';
import { FailoverStore, mirroringBans } from './failover';
import { extrasInMemory } from './memory';
import { openRedis } from './redis';
import type { Storage, StorageOwner, StoreProvider } from './storage';

export { openDirectory } from './redis';

/** Stacks the stores of a limiter that counts on Redis, or on the `store` that it was given. */
export function onSharedStore(settings: Settings, { name, states, clock }: StorageOwner): Storage {
  const { redis, prefix, timeout: timeoutMs, maxKeys, prefetch, syncEvery, onStoreError, logger } = settings;
  const context: StoreContext = { name, prefix, timeoutMs, clock, maxKeys, logger, states, settings };
  const access = redis ? openRedis(redis, context) : (settings.store as StoreProvider).open(context);

  const dueAfterMs = syncEvery === undefined ? 0 : syncEvery + 1000;
  const failover = new FailoverStore(access.store, access.health, {
    onStoreError,
    maxKeys,
    dueAfterMs,
    logger,
  });
  const deferred =
    syncEvery === undefined
      ? undefined
      : new (require('./deferred-store') as typeof import('./deferred-store')).DeferredStore(failover, syncEvery);
  const store = prefetch
    ? new (require('./prefetch') as typeof import('./prefetch')).PrefetchStore(failover, clock)
    : (deferred ?? failover);
  const extras = access.extras ?? extrasInMemory(undefined, maxKeys);
  if (failover.onAnswer) extras.overrides.onBansChanged = mirroringBans(failover, extras, access.store.clock);
  const { backlog } = failover;
  const counts: Held = {
    isEmpty: () => backlog.isEmpty(),
    flush: (withinMs) => store.flush(withinMs),
    drop: () => backlog.drop(),
  };
  const held = extras.held ? [counts, extras.held] : [counts];
  const delivery = new Delivery(access.health, held, longestFlushMs(timeoutMs), access.nextAttempt);
  let isClosed = false;
  const close = async (): Promise<void> => {
    isClosed = true;
    (deferred ?? failover).close();
    delivery.close();
    access.release();
  };
  const onLateChange: Storage['onLateChange'] = (purpose, listener) => {
    failover.lateChangeListeners.set(purpose, listener);
  };
  const { health, ping } = access;
  return {
    ...extras,
    store,
    holdsOnlyCounts: !access.extras,
    flush: () => delivery.flush(),
    health,
    ping,
    onLateChange,
    isClosed: () => isClosed,
    close,
  };
}
