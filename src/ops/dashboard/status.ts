import { performance } from 'node:perf_hooks';
import { ignore } from '../../base';
import type { Inspection } from '../../limiter';
import { describeLimiter } from '../describe';
import { addCounts, MINUTE_MS, noCounts, STEP_MS, series, topClients } from '../ledger';
import { recorderOf } from '../recorder';
import type { LimiterStatus, LimiterSummary, StoreReport } from '../reports';

export const RANGES = {
  '5m': { rangeMs: 5 * MINUTE_MS, stepMs: STEP_MS },
  '15m': { rangeMs: 15 * MINUTE_MS, stepMs: 2 * STEP_MS },
  '1h': { rangeMs: 60 * MINUTE_MS, stepMs: 6 * STEP_MS },
};
export type Range = keyof typeof RANGES;

const TOP_CLIENTS = 10;

/** It asks Redis, since a limiter with no traffic would not know of an outage. */
async function checkStore(limiter: Inspection): Promise<StoreReport> {
  const { kind, ping } = limiter.storage;
  if (kind !== 'redis' || !ping) return { kind, up: !limiter.degraded, latencyMs: null };
  const askedAt = performance.now();
  const latencyMs = await ping().then(
    () => performance.now() - askedAt,
    () => null,
  );
  return { kind: 'redis', up: latencyMs !== null && !limiter.degraded, latencyMs };
}

export async function summaryOf(id: string, limiter: Inspection): Promise<LimiterSummary> {
  const { up } = await checkStore(limiter);
  const { rangeMs, stepMs } = RANGES['5m'];
  const { points } = await recorderOf(limiter).read(async (history) => ({
    points: await series(history, limiter.clock(), rangeMs, stepMs),
  }));
  return { id, degraded: !up, lastFiveMinutes: points.reduce(addCounts, noCounts()) };
}

export async function statusOf(limiter: Inspection, range: Range): Promise<LimiterStatus> {
  const { rangeMs, stepMs } = RANGES[range];
  const store = await checkStore(limiter);
  // Another process may have taken the operator's last change.
  if (store.up) await limiter.storage.control.load().catch(ignore);
  const now = limiter.clock();
  const figures = await recorderOf(limiter).read(async (history) => {
    const [traffic, top] = await Promise.all([
      series(history, now, rangeMs, stepMs),
      topClients(history, now, TOP_CLIENTS),
    ]);
    return { stepMs, traffic, ...top };
  });
  return { ...describeLimiter(limiter), now, store, ...figures };
}
