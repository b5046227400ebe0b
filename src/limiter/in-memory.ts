import { type Logger, WeirError, warn, withHelp } from '../base';
import type { Settings } from '../config';

// A limiter that counts in memory is wrong wherever several processes serve one app. `redis: false` says that it is meant.

const MISSING_REDIS = withHelp(
  '`redis` is undefined in production, as when REDIS_URL is not set. Each process has its own counts, and loses them when it restarts. Set the variable, or write `redis: false` to count in memory on purpose.',
  'the-limit-is-several-times-too-high',
);
const IN_WORKER = withHelp(
  "this process is one of several workers, and each counts in its own memory, so 4 workers allow 4 times the limit. To share the counts, write `redis: process.env.REDIS_URL` and set that variable. With no Redis, copy the program in docs/workers.md, whose primary and workers use `store: flexibleStore('cluster')`. To count in each worker on purpose, write `redis: false`.",
  'the-limit-is-several-times-too-high',
);

const warnedOfMissingRedis = new WeakSet<Logger>();
let hasWarnedOfWorkers = false;

function isOneOfSeveralWorkers(): boolean {
  const { pm_id, exec_mode, instances, NODE_APP_INSTANCE } = process.env;
  // PM2 numbers an app's processes, in fork mode too, where they are no cluster's workers.
  if (pm_id !== undefined && Number(NODE_APP_INSTANCE) > 0) return true;
  if (exec_mode === 'cluster_mode' && instances === '1') return false;
  // A worker has a channel to its primary. Other processes need not spend 2 ms on loading the module.
  return process.send !== undefined && (require('node:cluster') as typeof import('node:cluster').default).isWorker;
}

/** Warns if a limiter counts in memory by mistake. If it was meant to have Redis, returns the error for the calls that need it. */
export function checkInMemory(settings: Settings): WeirError | undefined {
  const { redis, store, logger } = settings;
  if (redis !== undefined || store) return undefined;
  if ('redis' in settings && process.env.NODE_ENV?.trim().toLowerCase() === 'production') {
    if (!warnedOfMissingRedis.has(logger)) warn(logger, MISSING_REDIS);
    warnedOfMissingRedis.add(logger);
    return new WeirError('WEIR_STORE_UNAVAILABLE', MISSING_REDIS);
  }
  if (!hasWarnedOfWorkers && isOneOfSeveralWorkers()) {
    hasWarnedOfWorkers = true;
    warn(logger, IN_WORKER);
  }
  return undefined;
}
