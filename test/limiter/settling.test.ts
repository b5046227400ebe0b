import { clientFor } from '../support/app';
import { ALGORITHMS, onEveryStore } from '../support/stores';

onEveryStore((kit) => {
  describe.each(ALGORITHMS)('%s', (algorithm) => {
    const burst = algorithm.endsWith('bucket') ? { burst: 1000 } : {};
    const tokens = () => kit.limiter({ limit: 1000, window: 5, algorithm });

    test('less than was reserved is given back, once', async () => {
      const limiter = tokens();
      const decision = await limiter.consume('ann', 800);
      expect(await limiter.consume('ann', 800)).toMatchObject({ allowed: false });
      await decision.settle(100);
      await decision.settle(0);
      expect(await limiter.consume('ann', 800)).toMatchObject({ allowed: true, remaining: 100 });
    });

    test('more is owed, even past the limit', async () => {
      const limiter = tokens();
      const { settle } = await limiter.consume('ann', 100);
      await settle(1500);
      expect(await limiter.consume('ann')).toMatchObject({ allowed: false, remaining: 0 });
    });

    test('a late refund gives a later window nothing', async () => {
      const limiter = tokens();
      const decision = await limiter.consume('ann', 800);
      kit.clock.advance(10_000);
      expect(await limiter.consume('ann', 1000)).toMatchObject({ allowed: true });
      await decision.settle(0);
      expect(await limiter.consume('ann')).toMatchObject({ allowed: false });
    });

    test.each(['reset', 'resetAll'])('nor does one after %s, though a later request is still settled', async (how) => {
      const limiter = tokens();
      const decision = await limiter.consume('ann', 800);
      await limiter[how]('ann');
      const later = await limiter.consume('ann', 1000);
      await decision.settle(0);
      await later.settle(900);
      expect(await limiter.peek('ann')).toMatchObject({ remaining: 100 });
    });

    test('nor does one after a reset through another limiter of the same name', async () => {
      // On Redis these two share nothing else, like two processes.
      const [one, other] = [0, 1].map(() =>
        kit.limiter({ name: 'tokens', limit: 1000, window: '1h', algorithm, ...burst }),
      );
      const decision = await one.consume('ann', 800);
      kit.clock.advance(1);
      await other.reset('ann');
      const later = await one.consume('ann', 1000);
      await decision.settle(0);
      await later.settle(900);
      expect(await other.peek('ann')).toMatchObject({ remaining: 100 });
    });

    test('nor does one after a lockout that the other limiter began', async () => {
      const options = { name: 'tokens', limit: 1000, window: '1h', algorithm, lockout: 1, ...burst };
      const [one, other] = [kit.limiter(options), kit.limiter(options)];
      const decision = await one.consume('ann', 800);
      kit.clock.advance(1);
      expect(await other.consume('ann', 800)).toMatchObject({ outcome: 'banned' });
      kit.clock.advance(1000);
      expect(await other.consume('ann', 1000)).toMatchObject({ allowed: true });
      await decision.settle(0);
      expect(await other.peek('ann')).toMatchObject({ remaining: 0 });
    });

    test('a refusal or a peek has nothing to settle', async () => {
      const limiter = tokens();
      await limiter.consume('ann', 800);
      await (await limiter.consume('ann', 800)).settle(0);
      await (await limiter.peek('ann')).settle(0);
      expect(await limiter.peek('ann')).toMatchObject({ remaining: 200 });
    });
  });

  test('a monthly quota that was reset elsewhere gets no refund of what it forgave', async () => {
    const [one, other] = [0, 1].map(() => kit.limiter({ name: 'tokens', limit: 1000, calendar: 'month' }));
    const decision = await one.consume('ann', 800);
    kit.clock.advance(1);
    await other.reset('ann');
    await other.consume('ann', 1000);
    kit.clock.advance(20 * 86_400_000);
    await decision.settle(0);
    expect(await other.peek('ann')).toMatchObject({ remaining: 0 });
  });

  test('the true cost replaces only what measures cost, even in a limiter further up', async () => {
    const metered = kit.middleware({
      rules: [
        { name: 'calls', limit: 10 },
        { name: 'tokens', limit: 1000, cost: () => 500 },
      ],
    });
    const plain = kit.middleware({ limit: 10 });
    const client = await clientFor(metered, plain, (req, _res, next) => req.rateLimit.settle(42).then(next));
    await client.get('/');
    expect((await metered.limiter.peek('127.0.0.1')).rules).toMatchObject([{ remaining: 9 }, { remaining: 958 }]);
    expect(await plain.limiter.peek('127.0.0.1')).toMatchObject({ remaining: 9 });
  });

  test('a cost that is nonsense throws, and leaves the reservation open', async () => {
    const limiter = kit.limiter({ limit: 10 });
    const decision = await limiter.consume('ann');
    expect(() => decision.settle(Number.NaN)).toThrow('`cost` is NaN');
    await decision.settle(4);
    expect(await limiter.peek('ann')).toMatchObject({ remaining: 6 });
  });
});
