const { createLimiter } = require('express-weir');

const redis = process.env.REDIS_URL;
const allowed = async (limiter) => {
  const decision = await limiter.consume('a');
  expect(decision.degraded).toBe(false);
  return decision.allowed;
};

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

test.each([
  ['in the process', {}],
  // Redis keeps its own time unless it is given a clock.
  ['on Redis', { redis, timeout: 10, clock: () => Date.now() }],
])('a window ends when the timers are advanced, %s', async (_where, options) => {
  const limiter = createLimiter({ limit: 1, window: '1h', prefix: process.env.PREFIX, ...options });
  expect([await allowed(limiter), await allowed(limiter)]).toEqual([true, false]);
  jest.advanceTimersByTime(3_600_000);
  expect(await allowed(limiter)).toBe(true);
  await limiter.close();
});

test('a wait for quota ends when the timers are advanced', async () => {
  const limiter = createLimiter({ limit: 1, window: '1m' });
  await limiter.acquire('a');
  const waiting = limiter.acquire('a');
  await jest.advanceTimersByTimeAsync(61_000);
  expect((await waiting).allowed).toBe(true);
});
