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
