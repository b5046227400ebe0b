import { clientFor, statuses } from '../support/app';
import { ALGORITHMS, admitted, onEveryStore } from '../support/stores';

onEveryStore((kit) => {
  /** Each row: the time in ms since the start, a cost, and what the decision must say. */
  async function timeline(options, rows) {
    const limiter = kit.limiter(options);
    const start = kit.clock.now;
    for (const [time, cost, expected] of rows) {
      kit.clock.now = start + time;
      expect({ time, ...(await limiter.consume('ann', cost)) }).toMatchObject({ time, ...expected });
    }
  }

  test('a fixed window opens at the first admitted request', () =>
    timeline({ limit: 2, window: 10 }, [
      [1000, 3, { allowed: false, retryAfterMs: Infinity, remaining: 2, resetMs: 0 }],
      [3000, 1, { allowed: true, remaining: 1, resetMs: 10_000 }],
      [4000, 1, { allowed: true, remaining: 0, resetMs: 9000 }],
      [12_999, 1, { allowed: false, retryAfterMs: 1 }],
      [13_000, 1, { allowed: true, remaining: 1, resetMs: 10_000 }],
    ]));

  test('a sliding window weighs the window before', () =>
    timeline({ limit: 10, window: 60, algorithm: 'sliding-window' }, [
      [0, 8, { allowed: true, remaining: 2 }],
      [75_000, 1, { allowed: true, remaining: 3, resetMs: 105_000 }],
      [75_000, 4, { allowed: false, remaining: 3, retryAfterMs: 7500 }],
      [180_000, 10, { allowed: true }],
    ]));

  test('a log waits for its oldest entry', () =>
    timeline({ limit: 2, window: '1m', algorithm: 'sliding-log' }, [
      [0, 1, { allowed: true }],
      [40_000, 1, { allowed: true }],
      [50_000, 1, { allowed: false, retryAfterMs: 10_000, resetMs: 50_000 }],
      [50_001, 2, { allowed: false, retryAfterMs: 49_999 }],
      [60_000, 1, { allowed: true, remaining: 0 }],
    ]));

  test('a token bucket refills continuously', () =>
    timeline({ limit: 1, window: 1, burst: 10, algorithm: 'token-bucket' }, [
      [0, 10, { allowed: true, remaining: 0, resetMs: 10_000 }],
      [2000, 1, { allowed: true }],
      [2000, 1, { allowed: true }],
      [2400, 1, { allowed: false, retryAfterMs: 600 }],
    ]));

  test('a leaky bucket spaces requests out, and by default holds none for over 5 s', () =>
    timeline({ limit: 30, window: '1m', algorithm: 'leaky-bucket' }, [
      [0, 1, { allowed: true, delayMs: 0, remaining: 2 }],
      [0, 1, { allowed: true, delayMs: 2000 }],
      [0, 1, { allowed: true, delayMs: 4000 }],
      [500, 1, { allowed: false, retryAfterMs: 1500, delayMs: 0 }],
    ]));

  describe.each(ALGORITHMS)('%s', (algorithm) => {
    const limiterOf = (limit, others = {}) =>
      kit.limiter({
        limit,
        window: '1m',
        algorithm,
        burst: (algorithm === 'leaky-bucket' && limit) || undefined,
        ...others,
      });

    test('admits exactly the limit of requests that come at once, for each client', async () => {
      const limiter = limiterOf(5);
      expect(await Promise.all([admitted(limiter, 'ann', 300), admitted(limiter, 'bob', 20)])).toEqual([5, 5]);
    });

    test('a cost that does not fit spends nothing', async () => {
      const limiter = limiterOf(6);
      await limiter.consume('ann', 4);
      expect(await limiter.consume('ann', 5)).toMatchObject({ allowed: false, remaining: 2 });
      expect(await limiter.consume('ann', 2)).toMatchObject({ allowed: true, remaining: 0 });
      expect(await limiter.consume('ann', 0)).toMatchObject({ allowed: true });
    });

    test('a limit of 0 refuses all', async () => {
      expect(await limiterOf(0).consume('ann', 0)).toMatchObject({
        allowed: false,
        retryAfterMs: Infinity,
        resetMs: 0,
      });
    });

    test('peek tells the state and spends nothing', async () => {
      const limiter = limiterOf(2);
      expect(await limiter.peek('ann')).toMatchObject({ allowed: true, remaining: 2, resetMs: 0 });
      await limiter.consume('ann');
      expect(await limiter.peek('ann')).toMatchObject({ allowed: true, remaining: 1 });
      await limiter.consume('ann');
      expect(await limiter.peek('ann')).toMatchObject({ allowed: false, remaining: 0 });
    });

    test('reset forgets both windows of one client, at once', async () => {
      const limiter = limiterOf(4);
      await limiter.consume('ann', 3);
      kit.clock.advance(70_000);
      await Promise.all([admitted(limiter, 'ann', 9), limiter.consume('bob')]);
      await limiter.reset('ann');
      expect(await limiter.consume('ann')).toMatchObject({ allowed: true, remaining: 3 });
      expect(await limiter.peek('bob')).toMatchObject({ remaining: 3 });
    });

    test('`used` can pass the limit', async () => {
      const limiter = limiterOf(5);
      const decision = await limiter.consume('ann', 2);
      expect(decision).toMatchObject({ used: 2, rules: [{ used: 2, overage: 0 }] });
      await decision.settle(8);
      expect(await limiter.consume('ann')).toMatchObject({ allowed: false, used: 8, rules: [{ used: 8, overage: 3 }] });
    });

    test('a soft rule never refuses or delays, and counts past its limit', async () => {
      const limiter = limiterOf(5, { soft: true });
      expect(await admitted(limiter, 'ann', 20)).toBe(20);
      const decision = await limiter.consume('ann', 10);
      expect(decision).toMatchObject({ outcome: 'allowed', retryAfterMs: 0, delayMs: 0 });
      expect(decision.rules).toMatchObject([{ limit: 5, remaining: 0, used: 30, overage: 25 }]);
      await decision.settle(1);
      expect(await limiter.peek('ann')).toMatchObject({ allowed: true, rules: [{ used: 21, overage: 16 }] });
    });

    test('a window of 30 days holds', async () => {
      const limiter = limiterOf(1, { window: '30d' });
      await limiter.consume('ann');
      kit.clock.advance(26 * 86_400_000);
      expect(await limiter.consume('ann')).toMatchObject({ allowed: false });
    });
  });

  test('a request that one rule refuses spends nothing in the others', async () => {
    const limiter = kit.limiter({
      rules: [
        { name: 'second', limit: 1, window: 1 },
        { name: 'minute', limit: 10, window: 60 },
      ],
    });
    expect(await admitted(limiter, 'ann', 5)).toBe(1);
    expect(await limiter.consume('ann')).toMatchObject({
      rule: 'second',
      violated: ['second'],
      rules: [
        { name: 'second', limit: 1, remaining: 0, resetMs: 1000 },
        { name: 'minute', limit: 10, remaining: 9, resetMs: 60_000 },
      ],
    });
  });

  test('the tightest rule has least left, or on refusal the longest wait', async () => {
    const limiter = kit.limiter({
      rules: [
        { limit: 2, window: 1 },
        { limit: 3, window: 60 },
      ],
    });
    expect(await limiter.consume('ann')).toMatchObject({ rule: '2-per-1s', limit: 2, remaining: 1 });
    expect(await limiter.consume('ann', 3)).toMatchObject({ rule: '2-per-1s', retryAfterMs: Infinity });
    await limiter.consume('ann');
    expect(await limiter.consume('ann', 2)).toMatchObject({ rule: '3-per-1m', retryAfterMs: 60_000, remaining: 1 });
  });

  test('rules with different keys are all or nothing too', async () => {
    const limiter = kit.limiter({
      rules: [
        { name: 'user', limit: 2 },
        { name: 'all', limit: 25, key: () => 'everyone' },
      ],
    });
    let total = 0;
    for (let user = 0; user < 20; user++)
      for (let i = 0; i < 3; i++) total += await admitted(limiter, `user${user}`, 1);
    expect(total).toBe(25);
    expect((await limiter.peek('user19')).rules).toMatchObject([{ remaining: 2 }, { remaining: 0 }]);
  });

  test("a rule's own cost stands beside the cost that is passed", async () => {
    const limiter = kit.limiter({
      rules: [
        { name: 'calls', limit: 5, cost: 1 },
        { name: 'bytes', limit: 1000 },
      ],
    });
    expect((await limiter.consume('ann', '400')).rules).toMatchObject([{ remaining: 4 }, { remaining: 600 }]);
  });

  test('a soft rule is not charged for a refusal, sets no headers and earns no ban', async () => {
    const rules = [
      { name: 'monthly', limit: 1, calendar: 'month', soft: true },
      { name: 'burst', limit: 4 },
    ];
    const api = kit.middleware({ rules, headers: ['draft-8', 'legacy'], ban: { after: 2, for: '1h' } });
    const client = await clientFor(api);
    expect(await statuses(2, () => client.get('/'))).toEqual([200, 200]);
    const { headers, body } = await client.get('/');
    expect(headers).toMatchObject({ 'ratelimit-policy': '"burst";q=4;w=60', 'x-ratelimit-remaining': '1' });
    expect(body).toMatchObject({ rule: 'burst', used: 3 });
    expect(await statuses(2, () => client.get('/'))).toEqual([200, 429]);
    expect((await api.limiter.peek('127.0.0.1')).rules).toMatchObject([{ used: 4, overage: 3 }, { used: 4 }]);
    const alone = await (await clientFor(kit.middleware({ limit: 1, soft: true }))).get('/');
    expect(Object.keys(alone.headers).join()).not.toContain('ratelimit');
  });

  test('under a soft limit of 0, all usage is overage', async () => {
    const limiter = kit.limiter({ limit: 0, calendar: 'month', soft: true });
    expect(await admitted(limiter, 'ann', 3)).toBe(3);
    expect((await limiter.peek('ann')).rules).toMatchObject([{ used: 3, overage: 3 }]);
  });

  test('a client that starts to pay for overage is admitted at once', async () => {
    let soft = false;
    const limiter = kit.limiter({ rules: () => [{ name: 'monthly', limit: 2, calendar: 'month', soft }] });
    expect(await admitted(limiter, 'ann', 4)).toBe(2);
    soft = true;
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true, rules: [{ overage: 1 }] });
  });

  describe('costs by rule', () => {
    const llm = () =>
      kit.limiter({
        rules: [
          { name: 'requests', limit: 10 },
          { name: 'input', limit: 5000 },
          { name: 'output', limit: 1000 },
        ],
      });
    const used = async (limiter) => (await limiter.peek('ann')).rules.map((rule) => rule.used);

    test('are all or nothing, and leave other rules their usual cost', async () => {
      const limiter = llm();
      await limiter.consume('ann', { input: 3000, output: '500' });
      expect(await limiter.consume('ann', { input: 10, output: 501 })).toMatchObject({ violated: ['output'] });
      expect(await used(limiter)).toEqual([1, 3000, 500]);
      await limiter.acquire('ann', { cost: { requests: 0, input: 7 } });
      expect(await used(limiter)).toEqual([1, 3007, 501]);
    });

    test('settle changes the rules that it names, each once', async () => {
      const limiter = llm();
      const decision = await limiter.consume('ann', { input: 3000, output: 500 });
      await decision.settle({ output: 50 });
      expect(await used(limiter)).toEqual([1, 3000, 50]);
      await decision.settle({ output: 0, input: 3100 });
      expect(await used(limiter)).toEqual([1, 3100, 50]);
    });

    test('settle with one number is an error where the reservations differ, and leaves them open', async () => {
      const limiter = llm();
      const decision = await limiter.consume('ann', { input: 3000, output: 500 });
      expect(() => decision.settle(50)).toThrow(/input.*output/s);
      await decision.settle({ input: 1, output: 2 });
      await (await limiter.consume('ann', { input: 500, output: 500 })).settle(50);
      expect(await used(limiter)).toEqual([2, 51, 52]);
    });

    test.each([
      [{ input: 1, outptu: 5 }, 'outptu'],
      [{ input: 1, constructor: 5 }, 'constructor'],
      [{ input: 1, output: -1 }, 'output'],
      [Promise.resolve(5), 'cost'],
      [new Map([['input', 5]]), 'cost'],
      [{ input: 1, output: undefined }, 'output'],
    ])('%p is an error, and changes nothing', async (costs, words) => {
      const limiter = llm();
      const decision = await limiter.consume('ann', { input: 30, output: 20 });
      await expect(limiter.consume('ann', costs)).rejects.toThrow(words);
      expect(() => decision.settle(costs)).toThrow(words);
      expect(await used(limiter)).toEqual([1, 30, 20]);
    });

    test("a rule that the client's plan lacks is no error", async () => {
      const plans = { free: { name: 'output', limit: 100 }, pro: { name: 'calls', limit: 100 } };
      const limiter = kit.limiter({ plans, plan: () => 'pro' });
      await (await limiter.consume('ann', { output: 50 })).settle({ output: 5 });
      expect(await used(limiter)).toEqual([1]);
    });

    test('a name reaches a limiter further up, and is no error on a request that nothing counted', async () => {
      const skip = (req) => req.path === '/skipped';
      const metered = kit.middleware({ skip, rules: [{ name: 'output', limit: 1000, cost: () => 500 }] });
      const settle = (req, _res, next) => req.rateLimit.settle({ output: 42 }).then(next);
      const client = await clientFor(metered, kit.middleware({ skip, limit: 10 }), settle);
      expect(await statuses(2, (index) => client.get(['/', '/skipped'][index]))).toEqual([200, 200]);
      expect(await metered.limiter.peek('127.0.0.1')).toMatchObject({ used: 42 });
    });
  });

  test('limiters share counts by name, and never without one', async () => {
    await kit.limiter({ name: 'sms', limit: 2 }).consume('ann');
    expect(await kit.limiter({ name: 'sms', limit: 5 }).consume('ann')).toMatchObject({ remaining: 3 });
    await kit.limiter({ limit: 2 }).consume('ann');
    expect(await kit.limiter({ limit: 2 }).consume('ann')).toMatchObject({ remaining: 1 });
  });

  test('resetAll clears this limiter only, whatever the names hold', async () => {
    const names = [
      'a*',
      'a',
      'a:1',
      'a?',
      '[a]',
      'a{b}',
      'a name that is much too long',
      'a name that is much too long!',
    ];
    const limiters = names.map((name) => kit.limiter({ name, limit: 1, prefix: `${kit.prefix}[*]` }));
    const clients = Array.from({ length: 40 }, (_, index) => `client${index}`);
    for (const limiter of limiters) await Promise.all(clients.map((client) => admitted(limiter, client, 2)));
    for (const limiter of limiters) {
      expect(await limiter.peek(clients[0])).toMatchObject({ remaining: 0 });
      await limiter.resetAll();
      const decisions = await Promise.all(clients.map((client) => limiter.consume(client)));
      expect(decisions.filter((decision) => !decision.allowed)).toEqual([]);
    }
  });

  test('keys of any length or content are told apart', async () => {
    const long = 'x'.repeat(12_000);
    const keys = [
      '}',
      '{}',
      '{a}',
      'a b',
      'a\r\nb',
      '\ud800',
      '\ud801',
      'é',
      '__proto__',
      `${long}1`,
      `${long}2`,
      0,
      ['a', 'b'],
    ];
    const limiter = kit.limiter({ rules: [{ limit: 1 }, { limit: 1, algorithm: 'sliding-log' }] });
    for (const key of keys) expect(await admitted(limiter, key, 2)).toBe(1);
    expect((await limiter.peek(`${long}1`)).key).toHaveLength(23);
  });

  test('reset, ban and override take the key that consume does, through a top-level `key`', async () => {
    const limiter = kit.limiter({ limit: 1, key: async (key) => key.toLowerCase() });
    await limiter.consume('Ann');
    await limiter.reset('Ann');
    await limiter.override({ key: 'Ann', limit: 2 });
    expect(await admitted(limiter, 'ANN', 3)).toBe(2);
    await limiter.ban('Bob', '1m');
    expect(await limiter.consume('Bob')).toMatchObject({ outcome: 'banned' });
  });

  test('a function gives each client its limit', async () => {
    const limiter = kit.limiter({ limit: async (key) => (key === 'ann' ? 3 : '1') });
    expect(await Promise.all([admitted(limiter, 'ann', 5), admitted(limiter, 'bob', 5)])).toEqual([3, 1]);
  });
});
