import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { createLimiter, type Limiter, type LimiterOptions } from 'express-weir';
import { bytesInUse } from './heap';
import { addressOf } from './load';
import { expose } from './remote';

const QUIET = { logger: { warn() {} } };

let limiter: Limiter;
let skippedMs = 0;
let emptyBytes = 0;

/** How long `work` takes, and the longest that the event loop stands still meanwhile. */
async function timed(work: () => Promise<unknown>): Promise<{ ms: number; stallMs: number }> {
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  await sleep(5);
  const began = performance.now();
  await work();
  const ms = performance.now() - began;
  await sleep(5);
  return { ms, stallMs: delays.max / 1e6 };
}

/** One request from each of `clients`, a hundred in each turn of the event loop. */
async function visit(clients: number): Promise<void> {
  for (let first = 0; first < clients; first += 100) {
    await Promise.all(Array.from({ length: 100 }, (_, offset) => limiter.consume(addressOf(first + offset))));
    await nextTurn();
  }
}

const methods = {
  /** With `computesLimit`, each client has one of ten limits, from a function. */
  async open(options: LimiterOptions, computesLimit = false): Promise<void> {
    const limit = computesLimit ? { limit: (key: string) => 100 + key.charCodeAt(key.length - 1) } : {};
    limiter = createLimiter({ ...QUIET, ...options, ...limit, clock: () => Date.now() + skippedMs });
    await limiter.consume('first');
    emptyBytes = await bytesInUse();
  },

  visit: (clients: number) => timed(() => visit(clients)),

  bytesHeld: async () => (await bytesInUse()) - emptyBytes,

  /** Moves the clock on, and leaves time for a sweep. */
  lapse(milliseconds: number) {
    skippedMs += milliseconds;
    return timed(() => sleep(15_000));
  },

  wait: (milliseconds: number) => timed(() => sleep(milliseconds)),

  /** Waits for Redis to be back. */
  async recover(): Promise<void> {
    while (limiter.degraded) await sleep(1);
  },

  close: () => timed(() => limiter.close()),

  /** What is left once `count` limiters have each served one request, and the share of a core used afterwards. */
  async leftBy(count: number, options: LimiterOptions, closes: boolean): Promise<{ bytes: number; idleCpu: number }> {
    await methods.open(options);
    for (let made = 0; made < count; made++) {
      const brief = createLimiter({ ...QUIET, ...options });
      await brief.consume('client');
      if (closes) await brief.close();
    }
    await sleep(2000);
    const bytes = await methods.bytesHeld();
    const before = process.cpuUsage();
    await sleep(3000);
    const { user, system } = process.cpuUsage(before);
    return { bytes, idleCpu: (user + system) / 3e6 };
  },
};

export type OutageWorker = typeof methods;
expose(methods);
