import { performance } from 'node:perf_hooks';
import { describeLimiter } from '../fleet/describe';
import { addCounts, MINUTE_MS, noCounts, STEP_MS, series, topClients } from '../fleet/ledger';
import { recorderOf } from '../fleet/recorder';
import type { LimiterStatus, LimiterSummary, StoreReport } from '../fleet/reports';
import type { EngineLimiter } from '../limiter/limiter';

export const RANGES = {
  '5m': { rangeMs: 5 * MINUTE_MS, stepMs: STEP_MS },
  '15m': { rangeMs: 15 * MINUTE_MS, stepMs: 2 * STEP_MS },
  '1h': { rangeMs: 60 * MINUTE_MS, stepMs: 6 * STEP_MS },
};
export type Range = keyof typeof RANGES;

const TOP_CLIENTS = 10;

/** It asks Redis, since a limiter with no traffic would not know of an outage. */
async function checkStore(limiter: EngineLimiter): Promise<StoreReport> {
  const { redis, health } = limiter.engine.backend;
  if (!redis) return { kind: health ? 'other' : 'memory', up: !limiter.degraded, latencyMs: null };
  const askedAt = performance.now();
  const latencyMs = await redis.link.reach().then(
    () => performance.now() - askedAt,
    () => null,
  );
  return { kind: 'redis', up: latencyMs !== null && !limiter.degraded, latencyMs };
}

export async function summaryOf(id: string, limiter: EngineLimiter): Promise<LimiterSummary> {
  const { up } = await checkStore(limiter);
  const { rangeMs, stepMs } = RANGES['5m'];
  const { points } = await recorderOf(limiter).read(async (history) => ({
    points: await series(history, limiter.engine.clock(), rangeMs, stepMs),
  }));
  return { id, degraded: !up, lastFiveMinutes: points.reduce(addCounts, noCounts()) };
}

export async function statusOf(limiter: EngineLimiter, range: Range): Promise<LimiterStatus> {
  const { engine } = limiter;
  const { rangeMs, stepMs } = RANGES[range];
  const store = await checkStore(limiter);
  // Another process may have taken the operator's last change.
  if (store.up) await engine.backend.sync?.load();
  const now = engine.clock();
  const figures = await recorderOf(limiter).read(async (history) => {
    const [traffic, top] = await Promise.all([
      series(history, now, rangeMs, stepMs),
      topClients(history, now, TOP_CLIENTS),
    ]);
    return { stepMs, traffic, ...top };
  });
  return { ...describeLimiter(engine), now, store, ...figures };
}
