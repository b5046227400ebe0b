import { clientFor, statuses } from '../support/app';
import { onEveryStore } from '../support/stores';

onEveryStore((kit) => {
  const plans = {
    free: [{ name: 'daily', limit: 2, window: '1d' }],
    pro: [
      { name: 'daily', limit: 4, window: '1d' },
      { name: 'burst', limit: 9, window: 1 },
    ],
  };
  const plan = (req) => req.query.plan;

  test('usage follows a client across plans', async () => {
    const middleware = kit.middleware({ plans, plan });
    const client = await clientFor(middleware);
    expect(await statuses(3, () => client.get('/?plan=free'))).toEqual([200, 200, 429]);
    expect(await middleware.limiter.peek('127.0.0.1', { plan: 'pro' })).toMatchObject({ limit: 4, remaining: 2 });
    expect(await statuses(3, () => client.get('/?plan=%20Pro'))).toEqual([200, 200, 429]);
  });

  test("a bucket's usage follows too", async () => {
    let current = 'free';
    const limiter = kit.limiter({
      algorithm: 'token-bucket',
      plans: { free: [10, 10], pro: [100, 10] },
      plan: () => current,
    });
    await limiter.consume('ann', 10);
    current = 'pro';
    expect(await limiter.consume('ann')).toMatchObject({ remaining: 89 });
  });

  test.each(['?plan=gold', '?plan=constructor', '?plan=', ''])('an unknown plan (%s) is an error', async (query) => {
    const client = await clientFor(kit.middleware({ plans, plan }));
    expect((await client.get(`/${query}`)).body).toMatchObject({
      code: 'WEIR_UNKNOWN_PLAN',
      message: expect.stringContaining("'free', 'pro'"),
    });
  });

  test("a method's rules apply as well as the plan's, and false exempts it from both", async () => {
    const client = await clientFor(kit.middleware({ plans, plan, methods: { POST: [1, 60], PUT: false } }));
    expect(await statuses(2, () => client.post('/?plan=pro'))).toEqual([200, 429]);
    expect(await statuses(4, () => client.get('/?plan=pro'))).toEqual([200, 200, 200, 429]);
    expect(await statuses(1, () => client.put('/'))).toEqual([200]);
  });
});
