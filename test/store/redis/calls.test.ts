import { clientFor, statuses } from '../../support/app';
import { inTurn } from '../../support/rig';
import { ALGORITHMS, admitted, useLimiters, useRedis } from '../../support/stores';
import { until } from '../../support/until';

const server = useRedis();
const kit = useLimiters(() => ({ redis: server.url, timeout: '10s' }));

/** How many script calls `work` makes, once the limiters have started up. */
async function callsOf(limiters, work) {
  await Promise.all(limiters.map((limiter) => limiter.peek('warm-up')));
  const before = await server.scriptCalls();
  await work();
  return (await server.scriptCalls()) - before;
}

describe('batching', () => {
  test('the decisions of one turn, by every limiter on a connection, are one call', async () => {
    const limiters = ALGORITHMS.map((algorithm) => kit.limiter({ algorithm, limit: 2, window: 1 }));
    const work = async () => {
      const counts = await Promise.all(
        limiters.flatMap((limiter) => ['ann', 'bob'].map((key) => admitted(limiter, key, 3))),
      );
      expect(counts).toEqual(Array(10).fill(2));
    };
    expect(await callsOf(limiters, work)).toBe(1);
  });

  test('changes that are made together are one call', async () => {
    const limiter = kit.limiter({ limit: 100 });
    const decisions = await inTurn(limiter, 'ann', 20);
    const refunds = () => Promise.all(decisions.map((decision) => decision.settle(0)));
    expect(await callsOf([limiter], refunds)).toBe(1);
  });

  test('a mocked Date.now that is no whole number does no harm', async () => {
    const limiter = kit.limiter({ limit: 5 });
    const mock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 0.25);
    const decision = await limiter.consume('ann').finally(() => mock.mockRestore());
    expect(decision).toMatchObject({ remaining: 4, degraded: false });
  });

  test('lone decisions are each asked under their own rule, cost and time', async () => {
    const [small, large] = [3, 50].map((limit) => kit.limiter({ limit, window: 1 }));
    expect(await small.consume('ann')).toMatchObject({ remaining: 2 });
    expect(await large.consume('ann')).toMatchObject({ remaining: 49 });
    expect(await large.consume('ann', 9)).toMatchObject({ remaining: 40 });
    kit.clock.advance(1000);
    expect(await large.consume('ann', 9)).toMatchObject({ remaining: 41 });
    expect(await large.peek('ann')).toMatchObject({ remaining: 41 });
  });

  test('a decision over plans, calendars, slots and a ban is one call', async () => {
    const pro = [{ limit: 5 }, { limit: 9, calendar: 'month' }, { concurrency: 2 }, { limit: 7, key: () => 'all' }];
    const limiter = kit.limiter({ plans: { pro }, plan: () => 'pro', ban: { after: 3, for: 60 } });
    expect(await callsOf([limiter], () => limiter.consume('ann'))).toBe(1);
  });

  test("a request under a route's rules, a function's, an anchor and an alert is one call", async () => {
    const api = kit.middleware({
      rules: async () => [
        { name: 'burst', limit: 5, algorithm: 'token-bucket', lockout: '1h' },
        {
          name: 'monthly',
          limit: 9,
          calendar: 'month',
          anchor: '2029-01-31',
          soft: true,
          alerts: [0.2],
          key: () => 'org',
        },
      ],
      routes: { 'GET /users/:id': [100, '1m'] },
    });
    const client = await clientFor(api);
    const alerted = new Promise((resolve) => api.limiter.on('threshold', resolve));
    await statuses(2, () => client.get('/users/7'));
    await alerted;
    expect(await callsOf([], () => client.get('/users/7').expect(200))).toBe(1);
  });

  test('batches that all find the script gone send it once', async () => {
    const limiter = kit.limiter({ limit: 5 });
    await limiter.peek('warm-up');
    await server.admin.script('FLUSH');
    await server.admin.config('RESETSTAT');
    const decisions = await Promise.all(Array.from({ length: 300 }, (_, index) => limiter.consume(`client${index}`)));
    expect(decisions.filter(({ remaining, degraded }) => remaining === 4 && !degraded)).toHaveLength(300);
    expect(await server.admin.info('commandstats')).toContain('cmdstat_eval:calls=1,');
  });

  test('a burst of 30,000 clients under many rules is exact', async () => {
    const limiter = kit.limiter({ rules: [{ limit: 1 }, { limit: 9 }, { limit: 25_000, key: () => 'all' }] });
    const decisions = await Promise.all(
      Array.from({ length: 30_000 }, (_, index) => limiter.consume(`client${index}`)),
    );
    expect(decisions.filter(({ allowed, degraded }) => allowed && !degraded)).toHaveLength(25_000);
  });
});

describe('refusals without Redis', () => {
  test.each(ALGORITHMS)('a flood of 100,000 under %s is a handful of calls', async (algorithm) => {
    const limiter = kit.limiter({
      algorithm,
      limit: 10,
      window: 5,
      ban: algorithm === 'sliding-log' ? { after: 50, for: 60 } : undefined,
    });
    const began = performance.now();
    const calls = await callsOf([limiter], async () => expect(await admitted(limiter, 'ann', 100_000)).toBe(10));
    // A refusal is trusted for one second, so a slow machine asks again that often.
    expect(calls).toBeLessThan(30 + Math.floor((performance.now() - began) / 1000));
  });

  test('the answers stay exact, and end when the quota is back', async () => {
    const limiter = kit.limiter({ limit: 2, window: 1, algorithm: 'token-bucket' });
    await admitted(limiter, 'ann', 3);
    kit.clock.advance(499);
    expect(await limiter.consume('ann')).toMatchObject({ retryAfterMs: 1, resetMs: 501 });
    expect(await limiter.consume('ann', 2)).toMatchObject({ retryAfterMs: 501 });
    kit.clock.advance(1);
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true });
  });

  async function refusedThenResetElsewhere() {
    const [limiter, operator] = [1, 2].map(() => kit.limiter({ name: 'api', limit: 1 }));
    await admitted(limiter, 'ann', 2);
    await operator.reset('ann');
    return limiter;
  }

  test('a reset elsewhere takes effect after a second', async () => {
    const limiter = await refusedThenResetElsewhere();
    kit.clock.advance(1000);
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true });
  });

  test('and does so even if the clock stands still', async () => {
    const limiter = await refusedThenResetElsewhere();
    expect(await until(async () => (await limiter.consume('ann')).allowed)).toBe(true);
  });
});
