import FastifyRedisStore from '@fastify/rate-limit/store/RedisStore';
import AsyncRateLimiter from 'async-ratelimiter';
import type { RequestHandler, Response } from 'express';
import { MemoryStore, type Options, rateLimit } from 'express-rate-limit';
import type { LimiterOptions } from 'express-weir';
import { Cluster, Redis } from 'ioredis';
import { type RedisReply, RedisStore } from 'rate-limit-redis';
import { RateLimiterMemory, RateLimiterRedis, RateLimiterUnion } from 'rate-limiter-flexible';
import redisGcra from 'redis-gcra';

export interface Setup {
  library: keyof typeof LIBRARIES;
  /** With none, it counts in memory. */
  redis?: { port: number; isCluster?: boolean };
  autoPipelining?: boolean;
  limit: number;
  /** Keeps apart the keys of limiters that are stacked. */
  prefix?: string;
  /** In seconds: one rule for each. */
  windows: number[];
  /** For express-weir. */
  options?: LimiterOptions;
  usesNodeRedis?: boolean;
  /** The folder of another build of express-weir, to use in place of this one. */
  build?: string;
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

export function clientFor({ redis, autoPipelining = false }: Setup): Redis | Cluster {
  const address = { host: '127.0.0.1', port: redis?.port };
  const options = { enableAutoPipelining: autoPipelining };
  return redis?.isCluster ? new Cluster([address], options) : new Redis({ ...address, ...options });
}

/** What the middleware of a library that has none must do. */
function answer(res: Response, next: () => void, limit: number, remaining: number, resetMs: number): void {
  res.setHeader('RateLimit-Limit', limit);
  res.setHeader('RateLimit-Remaining', Math.max(remaining, 0));
  res.setHeader('RateLimit-Reset', Math.ceil(resetMs / 1000));
  if (remaining >= 0) next();
  else res.sendStatus(429);
}

async function nodeRedisFor({ redis }: Setup): Promise<object> {
  const { createClient } = await import('redis');
  return createClient({ url: `redis://127.0.0.1:${redis?.port}` }).connect();
}

export async function weirOptions(setup: Setup): Promise<LimiterOptions> {
  const { limit, windows, options } = setup;
  // A bucket that refilled at the full rate would always be full, and show no count to check.
  const amount = options?.algorithm?.endsWith('bucket') ? { limit: 1, burst: limit } : { limit };
  const rules = windows.map((window) => ({ ...amount, window }));
  const redis = setup.redis && (setup.usesNodeRedis ? await nodeRedisFor(setup) : clientFor(setup));
  // In production, a `redis` that is there and undefined gets a warning.
  return { name: 'bench', rules, ...(redis && { redis }), timeout: '5s', ...options } as LimiterOptions;
}

async function weir(setup: Setup): Promise<Contender<{ allowed: boolean; degraded: boolean }>> {
  const { createLimiter, rateLimiter }: typeof import('express-weir') = require(setup.build ?? 'express-weir');
  const settings = await weirOptions(setup);
  const limiter = createLimiter(settings);
  return {
    decide: (key) => limiter.consume(key),
    admits: ({ allowed, degraded }) => allowed && !degraded,
    middleware: () => rateLimiter(settings as object),
    used: async (key) => setup.limit - (await limiter.peek(key)).remaining,
  };
}

function flexible(setup: Setup): Contender {
  const { limit: points, windows, prefix = '' } = setup;
  const storeClient = setup.redis && clientFor(setup);
  const limiters = windows.map((duration) => {
    const options = { points, duration, keyPrefix: `rlflx${prefix}${windows.length > 1 ? duration : ''}` };
    if (!storeClient) return new RateLimiterMemory(options);
    return new RateLimiterRedis({ ...options, storeClient, inMemoryBlockOnConsumed: points });
  });
  const limiter = limiters.length > 1 ? new RateLimiterUnion(...limiters) : limiters[0];
  return {
    decide: (key) => limiter.consume(key),
    admits: () => true,
    middleware: () => (req, res, next) => {
      limiters[0].consume(req.ip as string).then(
        ({ remainingPoints, msBeforeNext }) => answer(res, next, points, remainingPoints, msBeforeNext),
        () => res.sendStatus(429),
      );
    },
    used: async (key) => (await limiters[0].get(key))?.consumedPoints ?? 0,
  };
}

/** Several of a library's one-rule stores, asked at once. */
function together<Answer>(asks: ((key: string) => Answer | Promise<Answer>)[]): Contender<Answer>['decide'] {
  return asks.length === 1 ? asks[0] : async (key) => (await Promise.all(asks.map((ask) => ask(key))))[0];
}

async function expressRateLimit(setup: Setup): Promise<Contender<{ totalHits: number }>> {
  const { limit, windows, prefix = '' } = setup;
  const client = setup.redis && clientFor(setup);
  const sendCommand = (command: string, ...args: string[]): Promise<RedisReply> =>
    client?.call(command, ...args) as never;
  const stores = windows.map((window) =>
    client
      ? new RedisStore({ sendCommand, prefix: `rl${prefix}${windows.length > 1 ? window : ''}:` })
      : new MemoryStore(),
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

async function hitlimit(setup: Setup): Promise<Contender<{ count: number }>> {
  const { redis, autoPipelining, limit, windows, prefix = '' } = setup;
  const library = await import('@joint-ops/hitlimit');
  const { redisStore } = await import('@joint-ops/hitlimit/stores/redis');
  const url = `redis://127.0.0.1:${redis?.port}${autoPipelining ? '?enableAutoPipelining=true' : ''}`;
  const store = redis ? redisStore({ url, keyPrefix: `hitlimit${prefix}:` }) : library.memoryStore();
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

/** Its Redis store alone, so that it can stand in an Express app. */
function fastifyStore(setup: Setup): Contender<{ current: number }> {
  const { limit, windows, prefix = '' } = setup;
  const client = clientFor(setup);
  const stores = windows.map(
    (window) => new FastifyRedisStore(false, false, client, `fastify${prefix}${windows.length > 1 ? window : ''}-`),
  );
  const ask = (method: 'incr' | 'read', index: number, key: string): Promise<{ current: number; ttl: number }> =>
    new Promise((resolve, reject) => {
      stores[index][method](
        key,
        (error, count) => (error ? reject(error) : resolve(count)),
        windows[index] * 1000,
        limit,
      );
    });
  return {
    decide: together(stores.map((_, index) => (key) => ask('incr', index, key))),
    admits: ({ current }) => current <= limit,
    middleware: () => (req, res, next) => {
      ask('incr', 0, req.ip as string).then(({ current, ttl }) => answer(res, next, limit, limit - current, ttl), next);
    },
    used: async (key) => (await ask('read', 0, key)).current,
  };
}

/** A bucket, which refills as slowly as ours does here. */
function gcra(setup: Setup): Contender<{ limited: boolean }> {
  const { limit, windows } = setup;
  const limiter = redisGcra({
    redis: clientFor(setup),
    keyPrefix: 'gcra',
    burst: limit,
    rate: 1,
    period: windows[0] * 1000,
  });
  return {
    decide: (key) => limiter.limit({ key }),
    admits: ({ limited }) => !limited,
    middleware: () => (req, res, next) => {
      limiter
        .limit({ key: req.ip })
        .then(({ limited, remaining, resetIn }) => answer(res, next, limit, limited ? -1 : remaining, resetIn), next);
    },
    used: async (key) => limit - (await limiter.peek({ key })).remaining,
  };
}

/** A log. What it says remains includes the request in hand. */
function asyncRateLimiter(setup: Setup): Contender<{ remaining: number }> {
  const { limit, windows } = setup;
  const limiter = new AsyncRateLimiter({ db: clientFor(setup), max: limit, duration: windows[0] * 1000 });
  return {
    decide: (id) => limiter.get({ id }),
    admits: ({ remaining }) => remaining > 0,
    middleware: () => (req, res, next) => {
      limiter
        .get({ id: req.ip })
        .then(({ remaining, reset }) => answer(res, next, limit, remaining - 1, reset * 1000 - Date.now()), next);
    },
    used: async (id) => limit - (await limiter.get({ id, peek: true })).remaining,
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
  '@fastify/rate-limit': fastifyStore,
  'redis-gcra': gcra,
  'async-ratelimiter': asyncRateLimiter,
};

export const PEERS = ['rate-limiter-flexible', 'express-rate-limit', 'hitlimit'] as const;

/** Those that count fixed windows on Redis. */
export const REDIS_PEERS = [...PEERS, '@fastify/rate-limit'] as const;

export async function createContender(setup: Setup): Promise<Contender> {
  return LIBRARIES[setup.library](setup);
}
