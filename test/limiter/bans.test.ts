import { clientFor, statuses } from '../support/app';
import { ALGORITHMS, admitted, onEveryStore } from '../support/stores';

const MINUTE = 60_000;

onEveryStore((kit) => {
  const ban = { after: 3, for: ['1m', '10m', '1h'] };

  /** Uses up a limit of 1, is refused three times, and returns the last decision. */
  async function offend(limiter, key = 'ann') {
    const decisions = [];
    for (let i = 0; i < 4; i++) decisions.push(await limiter.consume(key));
    expect(decisions.map(({ outcome }) => outcome)).toEqual(['allowed', 'refused', 'refused', 'banned']);
    return decisions[3];
  }

  test('repeat offences climb the list, and a quiet day forgets them', async () => {
    const limiter = kit.limiter({ limit: 1, window: 10, ban });
    for (const minutes of [1, 10, 60, 60]) {
      expect(await offend(limiter)).toMatchObject({ retryAfterMs: minutes * MINUTE, remaining: 0, rule: '1-per-10s' });
      kit.clock.advance(minutes * MINUTE);
    }
    kit.clock.advance(24 * 60 * MINUTE);
    expect(await offend(limiter)).toMatchObject({ retryAfterMs: MINUTE });
  });

  test('refusals during a ban spend nothing and do not lengthen it', async () => {
    const limiter = kit.limiter({ limit: 1, window: 10, ban });
    await offend(limiter);
    kit.clock.advance(59_000);
    expect(await admitted(limiter, 'ann', 50)).toBe(0);
    expect(await limiter.consume('ann')).toMatchObject({ outcome: 'banned', retryAfterMs: 1000 });
    kit.clock.advance(1000);
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true });
  });

  test('refusals in different windows start no ban', async () => {
    const limiter = kit.limiter({ limit: 1, window: 10, ban });
    for (let round = 0; round < 3; round++) {
      expect(await admitted(limiter, 'ann', 3)).toBe(1);
      kit.clock.advance(10_000);
    }
  });

  test('with several rules and methods, the address is banned from all of them', async () => {
    const POST = [{ limit: 1, key: (req) => req.query.user }, { limit: 99 }];
    const client = await clientFor(kit.middleware({ methods: { POST, GET: [99, 60] }, ban: { after: 2, for: '5m' } }));
    expect(await statuses(3, () => client.post('/?user=ann'))).toEqual([200, 429, 429]);
    for (const response of [await client.post('/?user=bob'), await client.get('/')]) {
      expect(response).toMatchObject({ status: 429, headers: { 'retry-after': '300', 'ratelimit-remaining': '0' } });
    }
  });

  test('unban lifts a ban and forgets the offences, but not the usage', async () => {
    const limiter = kit.limiter({ limit: 1, window: 10, ban });
    await offend(limiter);
    await limiter.unban('ann');
    expect(await limiter.peek('ann')).toMatchObject({ outcome: 'refused', retryAfterMs: 10_000 });
    kit.clock.advance(10_000);
    expect(await offend(limiter)).toMatchObject({ retryAfterMs: MINUTE });
    await limiter.reset('ann');
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true });
  });

  test.each(ALGORITHMS)('any %s limiter can ban by hand, for all that share its name', async (algorithm) => {
    const [operator, limiter] = [1, 2].map(() => kit.limiter({ name: 'api', limit: 5, window: 5, algorithm }));
    await limiter.consume('ann');
    await Promise.all([operator.ban('ann', '1h'), operator.ban('bob', 30)]);
    expect(await limiter.consume('ann')).toMatchObject({ outcome: 'banned', retryAfterMs: 60 * MINUTE, remaining: 0 });
    await limiter.unban('ann');
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true, remaining: 3 });
    kit.clock.advance(29_999);
    expect(await limiter.consume('bob')).toMatchObject({ outcome: 'banned', retryAfterMs: 1 });
    kit.clock.advance(1);
    expect(await limiter.consume('bob')).toMatchObject({ allowed: true });
  });
});
