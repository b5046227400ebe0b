import { clientFor, statuses } from '../support/app';
import { admitted, onEveryStore } from '../support/stores';
import { until } from '../support/until';

const DAY = 86_400_000;
let markers = 0;

onEveryStore((kit, store) => {
  const MONTHLY = { name: 'monthly', limit: 10, calendar: 'month', alerts: [0.8, 1] };

  /** `heard()` gives the events so far. An event follows its decision, so it first waits for that of a later client. */
  function listen(...limiters) {
    const events = [];
    for (const limiter of limiters) limiter.on('threshold', (event) => events.push(event));
    return async () => {
      for (const limiter of limiters) {
        const marker = `marker-${markers++}`;
        await limiter.consume(marker, (await limiter.peek(marker)).rules[0].limit);
        await until(() => events.some(({ key }) => key === marker));
        // On a Cluster the later client may be on a quicker node.
        await limiter.ready();
      }
      return events.filter(({ key }) => !key.startsWith('marker'));
    };
  }
  const shares = (events) => events.map(({ share }) => share);

  test.each([{ calendar: 'day' }, { window: '1d' }])(
    'each share fires once a client and period: %j',
    async (period) => {
      const limiter = kit.limiter({ name: 'api', rules: [{ name: 'daily', limit: 10, alerts: [0.8, 1], ...period }] });
      const heard = listen(limiter);
      await limiter.consume('ann', 7);
      expect(await heard()).toEqual([]);
      await limiter.consume('ann');
      expect(await heard()).toEqual([{ limiter: 'api', key: 'ann', rule: 'daily', share: 0.8, used: 8, limit: 10 }]);
      await admitted(limiter, 'ann', 5);
      expect(shares(await heard())).toEqual([0.8, 1]);
      await limiter.consume('bob', 9);
      kit.clock.advance(DAY);
      await limiter.consume('ann', 8);
      expect((await heard()).slice(2)).toMatchObject([
        { key: 'bob', share: 0.8, used: 9 },
        { key: 'ann', share: 0.8, used: 8 },
      ]);
    },
  );

  test('one request can pass several shares, and a soft rule those over 1', async () => {
    const limiter = kit.limiter({ rules: [{ ...MONTHLY, soft: true, alerts: [1.5, 0.5, 1, 2] }] });
    const heard = listen(limiter);
    await limiter.consume('ann', 15);
    expect(shares(await heard())).toEqual([0.5, 1, 1.5]);
  });

  // In floating point, 0.07 × 100 and 0.55 × 100 are a little over 7 and 55.
  test.each([
    [0.07, 100, 7],
    [0.55, 100, 55],
    [0.5, 5, 3],
  ])('a share of %d of %d is reached at %d', async (share, limit, used) => {
    const limiter = kit.limiter({ limit, alerts: [share] });
    const heard = listen(limiter);
    await limiter.consume('ann', used - 1);
    await limiter.consume('ann');
    expect(await heard()).toMatchObject([{ share, used }]);
  });

  test.each([
    [{ calendar: 'month' }, 1],
    [{ calendar: 'month' }, 0],
    [{ window: '1h' }, 1],
    [{ window: '1h' }, 0],
  ])('under %j, a refund down to %d does not make it fire again', async (period, trueCost) => {
    const limiter = kit.limiter({ limit: 10, alerts: [0.8], ...period });
    const heard = listen(limiter);
    for (const _ of [1, 2, 3]) {
      await (await limiter.consume('ann', 8)).settle(trueCost);
      kit.clock.advance(1000);
    }
    expect(shares(await heard())).toEqual([0.8]);
  });

  test('a true cost that passes a share fires it, with no further request', async () => {
    const limiter = kit.limiter({ rules: [MONTHLY] });
    const heard = listen(limiter);
    await (await limiter.consume('ann', 2)).settle(9);
    expect(await heard()).toMatchObject([{ share: 0.8, used: 9 }]);
  });

  test('a refused request fires nothing that it would have passed', async () => {
    const limiter = kit.limiter({ rules: [MONTHLY] });
    const heard = listen(limiter);
    await limiter.consume('ann', 5);
    await limiter.consume('ann', 6);
    expect(await heard()).toEqual([]);
  });

  test("a share is of the client's own limit, overrides too", async () => {
    const limiter = kit.limiter({ rules: [{ ...MONTHLY, limit: (key) => (key === 'ann' ? 100 : 10) }] });
    await limiter.override({ key: 'bob', limit: 50 });
    const heard = listen(limiter);
    for (const key of ['ann', 'bob']) await limiter.consume(key, 40);
    expect(await heard()).toMatchObject([{ key: 'bob', share: 0.8, used: 40, limit: 50 }]);
  });

  test('two rules fire apart', async () => {
    const limiter = kit.limiter({ rules: [MONTHLY, { ...MONTHLY, name: 'daily', calendar: 'day' }] });
    const heard = listen(limiter);
    await limiter.consume('ann', 8);
    expect((await heard()).map(({ rule }) => rule).sort()).toEqual(['daily', 'monthly']);
  });

  test('of the limiters that share a count, one hears of each share', async () => {
    const limiters = [1, 2, 3].map(() => kit.limiter({ name: 'api', rules: [{ ...MONTHLY, limit: 100 }] }));
    const heard = listen(...limiters);
    await Promise.all(limiters.map((limiter) => admitted(limiter, 'ann', 50)));
    const latecomer = kit.limiter({ name: 'api', rules: [{ ...MONTHLY, limit: 100, soft: true }] });
    const heardLater = listen(latecomer);
    await latecomer.consume('ann');
    expect(shares(await heard()).sort()).toEqual([0.8, 1]);
    expect(await heardLater()).toEqual([]);
  });

  test('a limiter with no listener leaves the alert to one that has', async () => {
    const [job, app] = [1, 2].map(() => kit.limiter({ name: 'api', rules: [MONTHLY] }));
    const heard = listen(app);
    await job.consume('ann', 8);
    await app.consume('ann');
    expect(await heard()).toMatchObject([{ share: 0.8, used: 9 }]);
  });

  test('a listener that throws harms no request', async () => {
    const api = kit.middleware({ limit: 2, alerts: [0.5] });
    api.limiter.on('threshold', () => Promise.reject(new Error('no mail')));
    const client = await clientFor(api);
    expect(await statuses(3, () => client.get('/'))).toEqual([200, 200, 429]);
    await until(() => kit.warnings.join().includes('no mail'));
  });

  if (store !== 'memory') return;

  test.each([
    [{ algorithm: 'token-bucket', alerts: [0.8] }, /`alerts`.*(fixed-window|calendar)/s],
    [{ algorithm: 'sliding-window', alerts: [0.8] }, /`alerts`.*(fixed-window|calendar)/s],
    [{ algorithm: 'sliding-log', rules: [{ alerts: [0.8] }] }, /alerts`.*(fixed-window|calendar)/s],
    [{ concurrency: 2, alerts: [0.8] }, /alerts/],
    [{ alerts: [80] }, /alerts.*0\.8/s],
    [{ alerts: [0] }, /alerts/],
    [{ alerts: [Number.NaN] }, /alerts/],
  ])('%j is refused, with the fix', (options, words) => {
    expect(() => kit.limiter(options)).toThrow(words);
  });
});
