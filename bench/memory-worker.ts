import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { createLimiter, type Limiter, type LimiterOptions, rateLimiter } from 'express-weir';
import { createContender, type Setup } from './contenders';
import { bytesInUse } from './heap';
import { addressOf, drive } from './load';
import { expose } from './remote';

/** What is measured stays reachable from here. */
const kept: unknown[] = [];

async function growth(work: () => unknown): Promise<number> {
  const before = await bytesInUse();
  kept.push(await work());
  return (await bytesInUse()) - before;
}

async function fill(
  limiter: Limiter,
  count: number,
  keyOf: (index: number) => string = addressOf,
  inFlight = 1,
): Promise<number> {
  kept.push(limiter);
  const load = { inFlight, milliseconds: 0, atLeast: count };
  const { perSecond } = await drive(load, (index) => limiter.consume(keyOf(index % count)), Boolean);
  return 1e6 / perSecond;
}

const methods = {
  /** Fills a contender's store, and returns what this process then holds for each client, the key included. */
  async bytesPerClient(setup: Setup, clients: number): Promise<number> {
    const contender = await createContender(setup);
    kept.push(contender);
    const load = { inFlight: setup.redis ? 64 : 1, milliseconds: 0, atLeast: clients };
    return (
      (await growth(() => drive(load, (index) => contender.decide(addressOf(index % clients)), Boolean))) / clients
    );
  },

  async bytesPerIdleLimiter(options: object): Promise<number> {
    kept.push(rateLimiter(options));
    return (await growth(() => Array.from({ length: 200 }, () => rateLimiter(options)))) / 200;
  },

  async bytesPerLongKey(keyLength: number): Promise<number> {
    const keyOf = (index: number): string =>
      Buffer.alloc(12_000, `${addressOf(index)} `)
        .toString()
        .slice(0, keyLength);
    return (await growth(() => fill(createLimiter({ window: '1h' }), 50_000, keyOf))) / 50_000;
  },

  async bytesUnderFlood(maxKeys: number, flood: number): Promise<number> {
    return (await growth(() => fill(createLimiter({ window: '1h', maxKeys }), flood))) / maxKeys;
  },

  /** Lets a million clients expire at once. */
  async expiry(): Promise<{ longestPauseMs: number; bytesLeft: number }> {
    let now = Date.now();
    const before = await bytesInUse();
    await fill(createLimiter({ clock: () => now }), 1_000_000);
    await bytesInUse();
    const delays = monitorEventLoopDelay({ resolution: 1 });
    delays.enable();
    now += 60_000;
    await sleep(6000);
    delays.disable();
    return { longestPauseMs: delays.max / 1e6, bytesLeft: (await bytesInUse()) - before };
  },

  /** Microseconds for each new client, bytes for each, and microseconds for each to be cleared by `resetAll`. */
  async atSize(options: LimiterOptions, clients: number): Promise<number[]> {
    const limiter = createLimiter({ window: '1h', maxKeys: clients, timeout: '5s', ...options } as LimiterOptions);
    let microseconds = 0;
    const bytes = await growth(async () => {
      microseconds = await fill(limiter, clients, addressOf, options.redis ? 64 : 1);
    });
    const start = performance.now();
    await limiter.resetAll();
    return [microseconds, bytes / clients, ((performance.now() - start) * 1000) / clients];
  },

  /** Microseconds a request for a full log, which takes in one entry and lets go of one each time. */
  async fullLog(redis: string | null, limit: number): Promise<number> {
    let now = Date.now();
    const options = { limit, window: `${limit}ms`, algorithm: 'sliding-log', timeout: '5s' } as const;
    const limiter = createLimiter({ ...options, redis: redis ?? false, clock: () => now });
    const ask = (): Promise<{ allowed: boolean }> => {
      now++;
      return limiter.consume('busy');
    };
    await limiter.peek('busy');
    await drive({ inFlight: 64, milliseconds: 0, atLeast: limit }, ask, Boolean);
    const tally = await drive({ inFlight: 1, milliseconds: 1000 }, ask, ({ allowed }) => allowed);
    if (tally.admitted !== tally.asked) throw new Error('The log refused a request that fits.');
    return 1e6 / tally.perSecond;
  },
};

export type MemoryWorker = typeof methods;
expose(methods);
