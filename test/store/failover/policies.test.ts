import request from 'supertest';
import { allowedInTurn, DURABLE, inTurn, OUTAGES, recovered, scenario } from '../../support/rig';
import { admitted, testClock } from '../../support/stores';
import { until } from '../../support/until';

const MINUTE = 60_000;
const HOURLY = { limit: 100, window: '1h' };

describe.each(Object.entries(OUTAGES))('through the outage of a %s Redis', (name, outage) => {
  /** `run` is given the ways to begin the outage, and to end it and wait for a limiter to notice. */
  const policy = (title, run) =>
    scenario(
      title,
      async (rig) => {
        await rig.start(DURABLE);
        const up = async (limiter, key = 'a') => {
          await outage.end(rig.server);
          return recovered(limiter, key);
        };
        await run(rig, () => outage.begin(rig.server), up);
      },
      [name === 'frozen' ? 'a URL' : 'ioredis 6'],
    );

  policy('usage follows a client across plans', async (rig, down, up) => {
    let plan = 'free';
    const plans = { free: [{ name: 'hourly', ...HOURLY, limit: 2 }], pro: [{ name: 'hourly', ...HOURLY, limit: 6 }] };
    const limiter = rig.limiter({ plans, plan: () => plan });
    await limiter.consume('a');
    await down();
    expect(await allowedInTurn(limiter, 'a', 3)).toBe(1);
    plan = 'pro';
    expect(await allowedInTurn(limiter, 'a', 2)).toBe(2);
    expect(await up(limiter)).toMatchObject({ limit: 6, remaining: 2 });
  });

  policy('overage, an anchor and costs by rule are kept, and each alert fires once', async (rig, down, up) => {
    const monthly = { limit: 10, calendar: 'month', anchor: '2029-01-08', soft: true, alerts: [0.5, 1] };
    const options = {
      clock: testClock(),
      rules: () => [
        { name: 'calls', ...HOURLY },
        { name: 'tokens', ...monthly },
      ],
    };
    const limiter = rig.limiter(options);
    const shares = [];
    limiter.on('threshold', ({ share }) => shares.push(share));
    await limiter.consume('a', { tokens: 6 });
    await until(() => shares.length > 0);
    await down();
    const decision = await limiter.consume('a', { tokens: 20 });
    expect(decision).toMatchObject({ allowed: true, degraded: true, rules: [{ used: 2 }, { overage: 16 }] });
    await decision.settle({ tokens: 9 });
    await limiter.consume('a', { tokens: 2 });
    await up(limiter);
    await until(() => shares.length > 1);
    expect((await rig.witness(options).peek('a')).rules).toMatchObject([
      { used: 3 },
      { used: 17, resetMs: 1440 * MINUTE },
    ]);
    expect(shares).toEqual([0.5, 1]);
  });

  policy('a route refuses all or nothing, and a reset keeps to its rule', async (rig, down, up) => {
    const { app, limiter } = rig.app({
      key: () => 'a',
      rules: () => [{ name: 'hourly', ...HOURLY }],
      routes: { '/users/:id': [2, '1h'], '/search': { cost: 5 } },
    });
    await request(app).get('/users/1').expect(200);
    await down();
    await request(app).get('/users/2').expect(200);
    await request(app).get('/users/3').expect(429);
    await request(app).get('/search').expect(200);
    await limiter.reset('a', { rule: '/users/:id' });
    await request(app).get('/users/4').expect(200);
    expect((await up(limiter)).rules).toContainEqual(expect.objectContaining({ name: 'hourly', used: 8 }));
    await request(app).get('/users/5').expect(200);
    await request(app).get('/users/6').expect(429);
  });

  policy('bans hold, and those that begin in it end when they were said to', async (rig, down, up) => {
    const clock = testClock();
    const limiter = rig.limiter({ limit: 1, window: '1m', ban: { after: 2, for: '1h' }, clock });
    await inTurn(limiter, 'before', 3);
    await limiter.ban('pardoned', '1h');
    await down();
    expect((await inTurn(limiter, 'during', 3))[2]).toMatchObject({ outcome: 'banned', degraded: true });
    await limiter.ban('by-hand', '1h');
    await limiter.unban('pardoned');
    clock.advance(10 * MINUTE);
    expect(await limiter.consume('before')).toMatchObject({ outcome: 'banned', degraded: true });
    await up(limiter);
    for (const key of ['before', 'during', 'by-hand']) {
      expect([key, await limiter.consume(key)]).toMatchObject([key, { retryAfterMs: 50 * MINUTE, degraded: false }]);
    }
    expect(await limiter.consume('pardoned')).toMatchObject({ allowed: true, degraded: false });
  });

  policy("a ban is not lengthened by its wait for Redis' own clock", async (rig, down, up) => {
    const limiter = rig.limiter(HOURLY);
    await limiter.peek('a');
    await down();
    await limiter.peek('a');
    await limiter.ban('a', '100ms');
    await until(async () => (await limiter.peek('a')).allowed);
    expect(await up(limiter)).toMatchObject({ allowed: true });
  });

  policy('a cost is settled whichever side of it the request began', async (rig, down, up) => {
    const limiter = rig.limiter({ ...HOURLY, clock: testClock() });
    const [early, earlyAndDear] = [await limiter.consume('a', 40), await limiter.consume('a', 5)];
    await down();
    const [within, late] = [await limiter.consume('a', 10), await limiter.consume('a', 10)];
    await early.settle(1);
    await earlyAndDear.settle(8);
    await within.settle(2);
    expect(await limiter.peek('a')).toMatchObject({ remaining: 79, degraded: true });
    expect((await up(limiter)).remaining).toBe(79);
    await late.settle(4);
    expect((await limiter.peek('a')).remaining).toBe(85);
  });

  policy("count: 'failed' keeps only the failures", async (rig, down, up) => {
    const { app, limiter } = rig.app({ limit: 4, window: '1h', count: 'failed' });
    await request(app).get('/?status=401').expect(401);
    await down();
    for (const status of [200, 401, 200, 200, 200, 401, 200])
      await request(app).get(`/?status=${status}`).expect(status);
    expect((await up(limiter, '127.0.0.1')).remaining).toBe(1);
  });

  policy('resetOnSuccess forgets what came before it, and only that', async (rig, down, up) => {
    const { app, limiter } = rig.app({ limit: 4, window: '1h', resetOnSuccess: true });
    await request(app).get('/?status=401').expect(401);
    await down();
    for (const status of [401, 401, 200, 401]) await request(app).get(`/?status=${status}`).expect(status);
    expect((await up(limiter, '127.0.0.1')).remaining).toBe(3);
  });

  policy('concurrency slots stay taken, and are freed on either side', async (rig, down, up) => {
    const limiter = rig.limiter({ concurrency: 2 });
    const early = await limiter.consume('a');
    await down();
    const within = await limiter.consume('a');
    expect([within.allowed, (await limiter.consume('a')).allowed]).toEqual([true, false]);
    await early.release();
    const late = await limiter.consume('a');
    await within.release();
    expect(late.allowed).toBe(true);
    expect((await up(limiter)).remaining).toBe(1);
    await late.release();
    expect((await limiter.peek('a')).remaining).toBe(2);
  });

  policy('every slot that was taken before it can be freed in it', async (rig, down, up) => {
    const clock = testClock();
    const limiter = rig.limiter({ concurrency: 4, clock });
    const holders = [];
    for (; holders.length < 4; clock.advance(1)) holders.push(await limiter.consume('a'));
    await down();
    for (const [freed, index] of [1, 3, 0, 2].entries()) {
      await holders[index].release();
      expect(await limiter.peek('a')).toMatchObject({ remaining: freed + 1, degraded: true });
    }
    expect((await up(limiter)).remaining).toBe(4);
  });

  policy('a slot taken in it is freed after it, though another process took one later', async (rig, down, up) => {
    const clock = testClock();
    const rule = { concurrency: 5, clock };
    const limiter = rig.limiter(rule);
    await rig.witness({ ...rule, clock: () => clock.now + 500 }).consume('a');
    await down();
    const holders = [await limiter.consume('a'), await limiter.consume('a')];
    clock.advance(100);
    holders.push(await limiter.consume('a'));
    clock.advance(900);
    expect((await up(limiter)).remaining).toBe(1);
    for (const holder of holders) await holder.release();
    expect((await limiter.peek('a')).remaining).toBe(4);
  });

  policy('a concurrency slot is kept for longer than its lease', async (rig, down, up) => {
    const clock = testClock();
    const limiter = rig.limiter({ concurrency: 1, clock });
    const holder = await limiter.consume('a');
    await down();
    for (let renewal = 0; renewal < 8; renewal++) {
      clock.advance(4000);
      expect(await limiter.consume('a')).toMatchObject({ allowed: false, degraded: true });
    }
    expect(await up(limiter)).toMatchObject({ allowed: false });
    await holder.release();
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, degraded: false });
  });

  policy('maxDelay goes on admitting in order, and each is charged once', async (rig, down, up) => {
    const limiter = rig.limiter({ rules: [{ limit: 1, window: '100ms' }, HOURLY], maxDelay: '20s' });
    await limiter.consume('a');
    await down();
    const order = [];
    await Promise.all([0, 1, 2, 3].map((n) => limiter.consume('a').then(({ allowed }) => allowed && order.push(n))));
    expect(order).toEqual([0, 1, 2, 3]);
    expect((await up(limiter)).rules[1].remaining).toBe(95);
  });

  policy('a calendar quota loses nothing, and carries nothing into the next month', async (rig, down, up) => {
    const clock = testClock(Date.UTC(2030, 0, 31, 23, 59));
    const rules = [
      { limit: 5, calendar: 'month' },
      { limit: 50, calendar: 'week' },
    ];
    const limiter = rig.limiter({ rules, clock });
    await inTurn(limiter, 'a', 2);
    await down();
    expect(await allowedInTurn(limiter, 'a', 9)).toBe(3);
    clock.advance(2 * MINUTE);
    expect(await allowedInTurn(limiter, 'a', 1)).toBe(1);
    expect((await up(limiter)).rules).toMatchObject([{ remaining: 4 }, { remaining: 44 }]);
  });

  policy('prefetch ends with exactly what was admitted on Redis', async (rig, down, up) => {
    const rule = { limit: 10_000, window: '1h', clock: testClock() };
    const limiter = rig.limiter({ ...rule, prefetch: true });
    expect(await allowedInTurn(limiter, 'a', 300)).toBe(300);
    await down();
    expect(await admitted(limiter, 'a', 2000)).toBe(2000);
    expect((await up(limiter)).remaining).toBe(7700);
  });

  policy('overrides stay in force, and one that was refused never takes effect', async (rig, down, up) => {
    const limiter = rig.limiter(HOURLY);
    await limiter.override({ key: 'a', limit: 2 });
    await down();
    expect(await allowedInTurn(limiter, 'a', 5)).toBe(2);
    await expect(limiter.override({ key: 'b', limit: 1 })).rejects.toMatchObject({ code: 'WEIR_STORE_UNAVAILABLE' });
    expect(await up(limiter)).toMatchObject({ limit: 2, remaining: 0 });
    expect((await rig.witness(HOURLY).peek('b')).limit).toBe(100);
  });
});

scenario(
  "a slot's renewal that Redis lost does not take the slot again after the outage",
  async (rig) => {
    const clock = testClock();
    await rig.start(DURABLE);
    const limiter = rig.limiter({ concurrency: 1, clock });
    const holder = await limiter.consume('a');
    rig.server.freeze();
    clock.advance(4000);
    await limiter.consume('a');
    await rig.server.kill();
    clock.advance(1000);
    await holder.release();
    await rig.server.start();
    expect(await recovered(limiter)).toMatchObject({ allowed: true });
  },
  ['a URL'],
);
