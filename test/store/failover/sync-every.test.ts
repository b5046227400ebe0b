import fc from 'fast-check';
import { clientFor, statuses } from '../../support/app';
import { allowedInTurn, DURABLE, inTurn, OUTAGES, recovered, scenario } from '../../support/rig';
import { SEED } from '../../support/seed';
import { ALGORITHMS, admitted, onEveryStore, START, useLimiters, useRedis } from '../../support/stores';
import { until } from '../../support/until';

/** Longer than any test, so that a limiter reports only when it must. */
const RARELY = { syncEvery: '1h' };
const ruleOf = (algorithm, limit) => ({
  algorithm,
  limit,
  window: '1h',
  burst: /bucket/.test(algorithm) ? limit : undefined,
});

onEveryStore((kit) => {
  test.each(ALGORITHMS)('under %s, one process admits exactly the limit, and charges each once', async (algorithm) => {
    const options = { name: 'api', ...ruleOf(algorithm, 200) };
    const limiter = kit.limiter({ ...options, ...RARELY });
    const decisions = await inTurn(limiter, 'ann', 100);
    expect(decisions.map(({ used, degraded }) => [used, degraded])).toEqual(decisions.map((_, n) => [n + 1, false]));
    expect(await admitted(limiter, 'ann', 150)).toBe(100);
    expect(await kit.limiter(options).peek('ann')).toMatchObject({ used: 200 });
  });

  test('it works with several rules, routes, plans, calendars, alerts and settle', async () => {
    const options = {
      name: 'api',
      plans: { pro: [{ name: 'monthly', limit: 1000, calendar: 'month', anchor: '2029-01-08', alerts: [0.02] }] },
      plan: () => 'pro',
      rules: [{ name: 'tokens', limit: 100_000, cost: () => 500, key: () => 'all' }],
      routes: { '/a': [40, '1m'] },
    };
    const [api, witness] = [kit.middleware({ ...options, ...RARELY }), kit.middleware(options)];
    const shares = [];
    api.limiter.on('threshold', ({ share }) => shares.push(share));
    const client = await clientFor(api, (req, _res, next) => req.rateLimit.settle({ tokens: 7 }).then(next));
    expect(await statuses(42, () => client.get('/a'))).toEqual([...Array(40).fill(200), 429, 429]);
    await client.get('/b').expect(200);
    await until(() => shares.length > 0);
    await api.limiter.close();
    const { rules } = (await (await clientFor(witness)).get('/b')).body;
    expect(rules).toContainEqual(expect.objectContaining({ name: 'tokens', used: 41 * 7 + 500 }));
    expect(rules).toContainEqual(expect.objectContaining({ name: 'monthly', used: 42, resetMs: 86_400_000 }));
    expect(shares).toEqual([0.02]);
  });

  test('a ban, a reset and an override in this process take effect at once', async () => {
    const limiter = kit.limiter({ limit: 1000, ...RARELY });
    await inTurn(limiter, 'ann', 10);
    await limiter.ban('ann', '1h');
    expect(await limiter.consume('ann')).toMatchObject({ outcome: 'banned' });
    await limiter.unban('ann');
    expect(await limiter.consume('ann')).toMatchObject({ used: 11 });
    await limiter.reset('ann');
    expect(await limiter.consume('ann')).toMatchObject({ used: 1 });
    await limiter.resetAll();
    expect(await limiter.consume('ann')).toMatchObject({ used: 1 });
    await limiter.override({ key: 'ann', limit: 3 });
    expect(await allowedInTurn(limiter, 'ann', 5)).toBe(2);
  });

  test('a refund of what a reset elsewhere has forgiven gives nothing back', async () => {
    const options = { name: 'api', limit: 1000, calendar: 'month' };
    const [limiter, other] = [kit.limiter({ ...options, ...RARELY }), kit.limiter(options)];
    const decision = await limiter.consume('ann', 800);
    kit.clock.advance(1);
    await other.reset('ann');
    await other.consume('ann', 900);
    await decision.settle(0);
    await limiter.close();
    expect(await other.peek('ann')).toMatchObject({ used: 900 });
  });

  test('but one of a charge that was reported after that reset does', async () => {
    const options = { name: 'api', limit: 1600, calendar: 'month' };
    const [limiter, other] = [kit.limiter({ ...options, ...RARELY }), kit.limiter(options)];
    await other.consume('ann');
    const decision = await limiter.consume('ann', 90);
    kit.clock.advance(1);
    await other.reset('ann');
    await limiter.peek('ann');
    await decision.settle(0);
    await limiter.close();
    expect(await other.peek('ann')).toMatchObject({ used: 0 });
  });

  test("a refund does not keep a bucket's unreported charges from draining", async () => {
    const limiter = kit.limiter({ algorithm: 'token-bucket', limit: 1600, window: '1m', ...RARELY });
    const decision = await limiter.consume('ann', 200);
    kit.clock.advance(1);
    await limiter.consume('ann', 80);
    kit.clock.advance(60_000);
    await decision.settle(0);
    expect(await limiter.consume('ann', 1600)).toMatchObject({ allowed: true });
  });

  test('slots stay exact', async () => {
    const limiters = [1, 2].map(() =>
      kit.limiter({ name: 'api', rules: [{ limit: 1e6 }, { concurrency: 64 }], ...RARELY }),
    );
    const counts = await Promise.all(limiters.map((limiter) => admitted(limiter, 'ann', 70)));
    expect(counts[0] + counts[1]).toBe(64);
  });
});

describe('on connections of their own', () => {
  const server = useRedis();
  const kit = useLimiters(() => ({ redis: server.client(), timeout: '10s' }));
  const API = { name: 'api', limit: 1600, window: '1h' };

  /** Limiters that have connected, and an exact one that shows what Redis has. */
  async function fleet(count, options) {
    const limiters = Array.from({ length: count }, () => kit.limiter(options));
    const witness = kit.limiter({ ...options, syncEvery: undefined });
    await Promise.all([...limiters, witness].map((limiter) => limiter.ready()));
    await Promise.all([...limiters, witness].map((limiter) => limiter.peek('warm-up')));
    return { limiters, witness, stored: async (key = 'ann') => (await witness.peek(key)).used };
  }

  test('it holds a sixteenth of what was left, and past that asks Redis', async () => {
    const {
      limiters: [limiter],
      stored,
    } = await fleet(1, { ...API, ...RARELY });
    await inTurn(limiter, 'ann', 100);
    expect(await stored()).toBe(0);
    await limiter.consume('ann');
    expect(await stored()).toBe(101);
    await inTurn(limiter, 'ann', 93);
    expect(await stored()).toBe(101);
    await limiter.consume('ann');
    expect(await stored()).toBe(195);
  });

  test('a decision does not wait for Redis', async () => {
    const {
      limiters: [limiter],
    } = await fleet(1, { ...API, ...RARELY });
    server.freeze();
    const decisions = await inTurn(limiter, 'ann', 50).finally(() => server.thaw());
    expect(decisions.at(-1)).toMatchObject({ allowed: true, used: 50, degraded: false });
  });

  test('a period is one call, whose reply refreshes what the process knows', async () => {
    const {
      limiters: [limiter],
      witness,
      stored,
    } = await fleet(1, { ...API, syncEvery: '20ms' });
    await witness.consume('client-0', 1000);
    const before = await server.scriptCalls();
    await Promise.all(Array.from({ length: 200 }, (_, index) => limiter.consume(`client-${index % 20}`)));
    await until(async () => (await server.scriptCalls()) > before);
    expect((await server.scriptCalls()) - before).toBe(1);
    expect([await stored('client-0'), await stored('client-19')]).toEqual([1010, 10]);
    expect(await limiter.consume('client-0')).toMatchObject({ used: 1011 });
  });

  test('close delivers what is held, past the limit if need be', async () => {
    const {
      limiters: [limiter],
      witness,
      stored,
    } = await fleet(1, { ...API, ...RARELY });
    await witness.consume('ann', 1600);
    expect(await allowedInTurn(limiter, 'ann', 30)).toBe(30);
    await limiter.close();
    expect(await stored()).toBe(1630);
  });

  test("a client's report sets off its own alerts, and not another's", async () => {
    const rules = (key) => [{ name: 'm', limit: 1600, window: '1h', alerts: key === 'bob' ? undefined : [0.01] }];
    const limiter = kit.limiter({ name: 'api', ...RARELY, rules });
    const keys = [];
    limiter.on('threshold', ({ key }) => keys.push(key));
    await limiter.peek('first');
    for (const key of ['ann', 'bob', 'cy']) await admitted(limiter, key, 20);
    await limiter.close();
    expect(keys.sort()).toEqual(['ann', 'cy']);
  });

  test('a limiter that is made and closed for each request is exact', async () => {
    let allowed = 0;
    for (let made = 0; made < 30; made++) {
      const limiter = kit.limiter({ ...API, ...RARELY, limit: 20 });
      if ((await limiter.consume('ann')).allowed) allowed++;
      await limiter.close();
    }
    expect(allowed).toBe(20);
  });

  test('with more clients than maxKeys, the bound holds and each is charged once', async () => {
    const {
      limiters: [limiter],
      stored,
    } = await fleet(1, { ...API, ...RARELY, limit: 32, maxKeys: 10 });
    const allowed = Array(40).fill(0);
    for (let turn = 0; turn < 50; turn++) {
      for (const client of allowed.keys()) if ((await limiter.consume(client)).allowed) allowed[client]++;
    }
    await limiter.close();
    expect(allowed).toEqual(Array(40).fill(32));
    expect(await Promise.all(allowed.map((_, client) => stored(String(client))))).toEqual(allowed);
  });

  test('a ban from another process is known after one report', async () => {
    const {
      limiters: [limiter],
      witness,
    } = await fleet(1, { ...API, limit: 1e9, syncEvery: '10ms' });
    await limiter.consume('ann');
    await witness.ban('ann', '1h');
    await until(async () => (await limiter.consume('ann')).outcome === 'banned');
  });

  test.each([
    ['under a `rules` function', { rules: () => [{ name: 'hourly', limit: 1e9 }] }, (other) => other.ban('ann', '1h')],
    ['that was earned', { limit: 1e9, ban: { after: 1, for: '1h' } }, (other) => other.consume('ann', 2e9)],
  ])('so is one %s, which is no part of any count', async (_name, options, ban) => {
    const {
      limiters: [limiter],
      witness,
    } = await fleet(1, { name: 'api', ...options, syncEvery: '10ms' });
    await ban(witness);
    await until(async () => (await limiter.consume('ann')).outcome === 'banned');
  });

  test('after close, onStoreError decides', async () => {
    const limiter = kit.limiter({ ...API, ...RARELY, onStoreError: 'deny' });
    await limiter.consume('ann');
    await limiter.close();
    expect(await limiter.consume('ann')).toMatchObject({ outcome: 'unavailable' });
  });

  test('it never refuses on what it knows: quota that came back elsewhere is found', async () => {
    const {
      limiters: [limiter],
      witness,
    } = await fleet(1, { ...API, ...RARELY });
    const reservation = await witness.consume('ann', 1400);
    await limiter.consume('ann', 200);
    await reservation.settle(0);
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true, used: 201 });
  });

  test('what is held at the end of a window is not charged to the next', async () => {
    const {
      limiters: [limiter],
      stored,
    } = await fleet(1, { ...API, ...RARELY });
    await inTurn(limiter, 'ann', 50);
    kit.clock.advance(3_600_000);
    await inTurn(limiter, 'ann', 3);
    await limiter.close();
    expect(await stored()).toBe(3);
  });

  test('P processes admit at most P × limit / 16 too many, refuse nobody who has quota, and charge each once', async () => {
    const step = fc.record({
      process: fc.nat(3),
      count: fc.oneof(fc.integer({ min: 1, max: 5 }), fc.integer({ min: 1, max: 120 })),
      cost: fc.constantFrom(1, 1, 2, 7),
      atOnce: fc.boolean(),
    });
    const scenarios = fc.record({
      algorithm: fc.constantFrom(...ALGORITHMS),
      limit: fc.oneof(
        fc.integer({ min: 1, max: 15 }),
        fc.integer({ min: 16, max: 99 }),
        fc.integer({ min: 100, max: 1500 }),
      ),
      syncEvery: fc.constantFrom('1ms', '1h'),
      turns: fc.array(fc.array(step, { minLength: 1, maxLength: 4 }), { minLength: 8, maxLength: 15 }),
    });
    let [run, overruns] = [0, 0];
    const property = fc.asyncProperty(scenarios, async ({ algorithm, limit, syncEvery, turns }) => {
      kit.clock.now = START;
      const { limiters, stored } = await fleet(4, { name: `run${run++}`, ...ruleOf(algorithm, limit), syncEvery });
      let total = 0;
      let cheapestRefused = Infinity;
      const ask = async (process, cost) => {
        if ((await limiters[process].consume('ann', cost)).allowed) total += cost;
        else cheapestRefused = Math.min(cheapestRefused, cost);
      };
      const take = async ({ process, count, cost, atOnce }) => {
        // Reports then arrive out of their order in time. All the steps together refill less than one unit.
        kit.clock.advance(7);
        if (atOnce) await Promise.all(Array.from({ length: count }, () => ask(process, cost)));
        else for (let made = 0; made < count; made++) await ask(process, cost);
      };
      for (const steps of turns) {
        await Promise.all(steps.map(take));
        expect(total + cheapestRefused).toBeGreaterThan(limit);
      }
      expect(total).toBeLessThanOrEqual(limit + limiters.length * Math.floor(limit / 16));
      if (total > limit) overruns++;
      await Promise.all(limiters.map((limiter) => limiter.close()));
      expect(await stored()).toBe(total);
    });
    await fc.assert(property, { seed: SEED, numRuns: 40 });
    expect(overruns).toBeGreaterThan(0);
  });

  test.each([
    [{ prefetch: true }, /syncEvery.*prefetch|prefetch.*syncEvery/s],
    [{ concurrency: 5 }, /syncEvery.*concurrency/s],
    [{ syncEvery: 100 }, /syncEvery.*100ms/s],
    [{ syncEvery: '2h' }, /syncEvery/],
    [{ syncEvery: 0 }, /syncEvery/],
    [{ syncEvery: true }, /syncEvery/],
  ])('%j is refused at construction', (options, words) => {
    expect(() => kit.limiter({ syncEvery: '100ms', ...options })).toThrow(words);
  });
});

scenario(
  "a new process whose clock is behind reports by Redis' clock, and does not cut a window short",
  async (rig) => {
    await rig.start();
    const options = { name: 'test', limit: 160, window: '1h' };
    const witness = rig.witness(options);
    await witness.consume('a', 100);
    const worker = await rig.worker([{ ...options, syncEvery: '10ms' }], -3_000_000);
    await worker.call('consume', 0, 'a', 1);
    await until(async () => (await witness.peek('a')).used === 101);
    expect((await witness.peek('a')).resetMs).toBeGreaterThan(3_500_000);
  },
  ['a URL'],
);

describe.each(Object.entries(OUTAGES))('through the outage of a %s Redis', (_, outage) => {
  const OPTIONS = { limit: 320, window: '1h', syncEvery: '20ms' };

  scenario(
    'what was held and what was admitted in it are charged once',
    async (rig) => {
      await rig.start(DURABLE);
      const limiter = rig.limiter(OPTIONS);
      await limiter.ready();
      await inTurn(limiter, 'a', 30);
      await outage.begin(rig.server);
      const decisions = await inTurn(limiter, 'a', 300);
      expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(290);
      expect(decisions.at(-1).degraded).toBe(true);
      await outage.end(rig.server);
      await recovered(limiter);
      await limiter.close();
      expect(await rig.witness({ ...OPTIONS, syncEvery: undefined }).peek('a')).toMatchObject({ used: 320 });
    },
    ['a URL'],
  );

  scenario(
    "onStoreError: 'deny' refuses once a report has failed, and what was admitted is still charged",
    async (rig) => {
      await rig.start(DURABLE);
      const limiter = rig.limiter({ ...OPTIONS, onStoreError: 'deny' });
      await limiter.peek('a');
      await outage.begin(rig.server);
      const count = await allowedInTurn(limiter, 'a', 5);
      expect(count).toBeGreaterThan(0);
      await until(() => limiter.degraded);
      expect(await limiter.consume('a')).toMatchObject({ outcome: 'unavailable' });
      await outage.end(rig.server);
      await recovered(limiter);
      await limiter.close();
      expect(await rig.witness({ ...OPTIONS, syncEvery: undefined }).peek('a')).toMatchObject({ used: count });
    },
    ['a URL'],
  );
});
