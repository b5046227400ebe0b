import type { RequestHandler } from 'express';
import { MemoryStore, type Options, rateLimit } from 'express-rate-limit';
import { createLimiter, type LimiterOptions, rateLimiter } from 'express-weir';
import { Cluster, Redis } from 'ioredis';
import { type RedisReply, RedisStore } from 'rate-limit-redis';
import { RateLimiterMemory, RateLimiterRedis, type RateLimiterRes, RateLimiterUnion } from 'rate-limiter-flexible';

export interface Setup {
  library: keyof typeof LIBRARIES;
  /** With none, it counts in the process. */
  redis?: { port: number; isCluster?: boolean };
  autoPipelining?: boolean;
  limit: number;
  /** In seconds: one rule for each. */
  windows: number[];
  /** For express-weir. */
  options?: LimiterOptions;
}

/** One library, through the cheapest call that it has for a decision, and through its middleware. */
export interface Contender<Answer = unknown> {
  /** It may also refuse by rejecting with something other than an Error. */
  decide(key: string): Answer | Promise<Answer>;
  admits(answer: Answer): boolean;
  /** Sends the limit, what remains and the reset time in headers, as ours does by default. */
  middleware(): RequestHandler;
  /** What its store holds for a key. */
  used(key: string): Promise<number>;
}

function clientFor({ redis, autoPipelining = false }: Setup): Redis | Cluster {
  const address = { host: '127.0.0.1', port: redis?.port };
  const options = { enableAutoPipelining: autoPipelining };
  return redis?.isCluster ? new Cluster([address], options) : new Redis({ ...address, ...options });
}

function weir(setup: Setup): Contender<{ allowed: boolean; degraded: boolean }> {
  const { limit, windows, options } = setup;
  // A bucket that refilled at the full rate would always be full, and show no count to check.
  const amount = options?.algorithm?.endsWith('bucket') ? { limit: 1, burst: limit } : { limit };
  const rules = windows.map((window) => ({ ...amount, window }));
  const settings = {
    name: 'bench',
    rules,
    redis: setup.redis && clientFor(setup),
    timeout: '5s',
    ...options,
  } as LimiterOptions;
  const limiter = createLimiter(settings);
  return {
    decide: (key) => limiter.consume(key),
    admits: ({ allowed, degraded }) => allowed && !degraded,
    middleware: () => rateLimiter(settings as object),
    used: async (key) => limit - (await limiter.peek(key)).remaining,
  };
}

function flexible(setup: Setup): Contender {
  const { limit: points, windows } = setup;
  const storeClient = setup.redis && clientFor(setup);
  const limiters = windows.map((duration) => {
    const options = { points, duration, keyPrefix: `rlflx${windows.length > 1 ? duration : ''}` };
    if (!storeClient) return new RateLimiterMemory(options);
    return new RateLimiterRedis({ ...options, storeClient, inMemoryBlockOnConsumed: points });
  });
  const limiter = limiters.length > 1 ? new RateLimiterUnion(...limiters) : limiters[0];
  return {
    decide: (key) => limiter.consume(key),
    admits: () => true,
    middleware: () => (req, res, next) => {
      const report = ({ remainingPoints, msBeforeNext }: RateLimiterRes): void => {
        res.setHeader('RateLimit-Limit', points);
        res.setHeader('RateLimit-Remaining', remainingPoints);
        res.setHeader('RateLimit-Reset', Math.ceil(msBeforeNext / 1000));
        next();
      };
      limiters[0].consume(req.ip as string).then(report, () => res.sendStatus(429));
    },
    used: async (key) => (await limiters[0].get(key))?.consumedPoints ?? 0,
  };
}

/** Several of a library's one-rule stores, asked at once. */
function together<Answer>(asks: ((key: string) => Answer | Promise<Answer>)[]): Contender<Answer>['decide'] {
  return asks.length === 1 ? asks[0] : async (key) => (await Promise.all(asks.map((ask) => ask(key))))[0];
}

async function expressRateLimit(setup: Setup): Promise<Contender<{ totalHits: number }>> {
  const { limit, windows } = setup;
  const client = setup.redis && clientFor(setup);
  const sendCommand = (command: string, ...args: string[]): Promise<RedisReply> =>
    client?.call(command, ...args) as never;
  const stores = windows.map((window) =>
    client ? new RedisStore({ sendCommand, prefix: `rl${windows.length > 1 ? window : ''}:` }) : new MemoryStore(),
  );
  // On a Cluster its SCRIPT LOAD reaches one node, so the others are given the script here.
  const primaries = client instanceof Cluster ? await client.ping().then(() => client.nodes('master')) : [];
  for (const node of primaries) {
    const loader = new RedisStore({ sendCommand: (command, ...args) => node.call(command, ...args) as never });
    await loader.init({ windowMs: 1 } as Options);
  }
  for (const [index, store] of stores.entries()) await store.init({ windowMs: windows[index] * 1000 } as Options);
  const settings = { limit, windowMs: windows[0] * 1000, standardHeaders: true, legacyHeaders: false, validate: false };
  return {
    decide: together(stores.map((store) => (key) => store.increment(key))),
    admits: ({ totalHits }) => totalHits <= limit,
    middleware: () => rateLimit({ ...settings, store: stores[0] }),
    used: async (key) => (await stores[0].get(key))?.totalHits || 0,
  };
}

async function hitlimit({ redis, autoPipelining, limit, windows }: Setup): Promise<Contender<{ count: number }>> {
  const library = await import('@joint-ops/hitlimit');
  const { redisStore } = await import('@joint-ops/hitlimit/stores/redis');
  const url = `redis://127.0.0.1:${redis?.port}${autoPipelining ? '?enableAutoPipelining=true' : ''}`;
  const store = redis ? redisStore({ url }) : library.memoryStore();
  const windowMs = windows[0] * 1000;
  const asks = windows.map(
    (window, index) => (key: string) => store.hit(index > 0 ? `${index}:${key}` : key, window * 1000, limit),
  );
  return {
    decide: together(asks),
    admits: ({ count }) => count <= limit,
    middleware: () => library.hitlimit({ limit, window: windowMs, store, headers: { legacy: false } }),
    // It has no way to look without counting.
    used: async (key) => (await store.hit(key, windowMs, limit)).count - 1,
  };
}

/**
 * No rival, but a yardstick: it reads the clock, looks a key up and returns a new decision, and does nothing else. Its
 * middleware adds our four default headers.
 */
function bareDecision({ limit, windows: [window] }: Setup): Contender<{ allowed: boolean }> {
  const windowMs = window * 1000;
  const policy = `${limit};w=${window}`;
  const counts = new Map<string, { used: number; endsAt: number }>();
  const decide = (key: string) => {
    const now = Date.now();
    let count = counts.get(key);
    if (count === undefined || now >= count.endsAt) {
      count = { used: 0, endsAt: now + windowMs };
      counts.set(key, count);
    }
    const status = { name: 'bare', limit, remaining: limit - ++count.used, resetMs: count.endsAt - now };
    const { name: rule, remaining, resetMs } = status;
    const allowed = remaining >= 0;
    return { allowed, key, rule, limit, remaining, retryAfterMs: 0, resetMs, delayMs: 0, rules: [status] };
  };
  return {
    decide: async (key) => decide(key),
    admits: ({ allowed }) => allowed,
    middleware: () => (req, res, next) => {
      const { allowed, remaining, resetMs } = decide(req.socket.remoteAddress as string);
      res.setHeader('RateLimit-Limit', limit);
      res.setHeader('RateLimit-Remaining', remaining);
      res.setHeader('RateLimit-Reset', Math.ceil(resetMs / 1000));
      res.setHeader('RateLimit-Policy', policy);
      if (allowed) next();
      else res.sendStatus(429);
    },
    used: async (key) => counts.get(key)?.used ?? 0,
  };
}

const LIBRARIES = {
  'a bare decision': bareDecision,
  'express-weir': weir,
  'rate-limiter-flexible': flexible,
  'express-rate-limit': expressRateLimit,
  hitlimit,
};

export const PEERS = ['rate-limiter-flexible', 'express-rate-limit', 'hitlimit'] as const;

export async function createContender(setup: Setup): Promise<Contender> {
  return LIBRARIES[setup.library](setup);
}
