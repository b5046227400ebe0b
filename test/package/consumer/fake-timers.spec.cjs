const { createLimiter } = require('express-weir');
const { Redis } = require('ioredis');

const redis = process.env.REDIS_URL;
const allowed = async (limiter) => {
  const decision = await limiter.consume('a');
  expect(decision.degraded).toBe(false);
  return decision.allowed;
};

afterEach(() => jest.useRealTimers());

test.each([
  ['in the process', {}, []],
  // Redis keeps its own time unless it is given a clock, and ioredis cannot connect without `nextTick`.
  ['on Redis', { redis, timeout: 10, clock: () => Date.now() }, ['nextTick']],
])('a window ends when the timers are advanced, %s', async (_where, options, doNotFake) => {
  jest.useFakeTimers({ doNotFake });
  const limiter = createLimiter({ limit: 1, window: '1h', prefix: process.env.PREFIX, ...options });
  expect([await allowed(limiter), await allowed(limiter)]).toEqual([true, false]);
  jest.advanceTimersByTime(3_600_000);
  expect(await allowed(limiter)).toBe(true);
  await limiter.close();
});

test('a wait for quota ends when the timers are advanced', async () => {
  jest.useFakeTimers();
  const limiter = createLimiter({ limit: 1, window: '1m' });
  await limiter.acquire('a');
  const waiting = limiter.acquire('a');
  await jest.advanceTimersByTimeAsync(61_000);
  expect((await waiting).allowed).toBe(true);
});

test('with a client that is already connected, everything can be faked', async () => {
  const client = new Redis(redis);
  await client.ping();
  jest.useFakeTimers();
  const limiter = createLimiter({ limit: 1, redis: client, timeout: 10, prefix: process.env.PREFIX });
  expect([await allowed(limiter), await allowed(limiter)]).toEqual([true, false]);
  await limiter.close();
  jest.useRealTimers();
  await client.quit();
});
