import { clientFor, statuses } from '../support/app';
import { allowedInTurn, DURABLE, inTurn, OUTAGES, recovered, scenario } from '../support/rig';
import { ALGORITHMS, admitted, onEveryStore, testClock, useLimiters } from '../support/stores';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

onEveryStore((kit, store) => {
  const QUARTER = { limit: 3, window: '90d', lockout: '1h' };

  /** Spends the rule, and gives the first refusal. */
  const offend = async (limiter, key = 'a') => (await inTurn(limiter, key, 4))[3];

  test.each(ALGORITHMS)('%s: a cost that is settled during a lockout does not outlast it', async (algorithm) => {
    const limiter = kit.limiter({ ...QUARTER, algorithm, burst: /bucket/.test(algorithm) ? 3 : undefined });
    const [early, late] = await inTurn(limiter, 'a', 4);
    await early.settle(10);
    expect(await limiter.peek('a')).toMatchObject({ allowed: false, retryAfterMs: HOUR });
    kit.clock.advance(HOUR);
    expect(await limiter.peek('a')).toMatchObject({ allowed: true, remaining: 3 });
    await late.settle(2);
    expect(await limiter.peek('a')).toMatchObject({ allowed: true, remaining: 2 });
  });

  test.each([
    ...ALGORITHMS.map((algorithm) => [
      algorithm,
      { algorithm, window: '90d', burst: /bucket/.test(algorithm) ? 3 : undefined },
    ]),
    ['calendar', { calendar: 'month' }],
  ])('%s: a client is refused for the lockout from its first refusal, then starts afresh', async (_name, options) => {
    const limiter = kit.limiter({ limit: 3, lockout: '1h', ...options });
    expect(await allowedInTurn(limiter, 'a', 3)).toBe(3);
    kit.clock.advance(2 * HOUR);
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, outcome: 'banned', retryAfterMs: HOUR });
    kit.clock.advance(HOUR - 1);
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 1 });
    expect(await limiter.consume('b')).toMatchObject({ allowed: true });
    kit.clock.advance(1);
    expect(await limiter.peek('a')).toMatchObject({ allowed: true, remaining: 3 });
    expect(await admitted(limiter, 'a', 10)).toBe(3);
  });

  test('it outlasts a shorter window', async () => {
    const limiter = kit.limiter({ limit: 3, window: '1s', lockout: '1h' });
    await offend(limiter);
    kit.clock.advance(30 * MINUTE);
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, remaining: 0, retryAfterMs: 30 * MINUTE });
  });

  test('a client that comes back long after still starts afresh', async () => {
    const limiter = kit.limiter(QUARTER);
    await offend(limiter);
    kit.clock.advance(30 * DAY);
    expect(await admitted(limiter, 'a', 10)).toBe(3);
  });

  test('a client that stays within the limit is never locked out, and a peek starts nothing', async () => {
    const limiter = kit.limiter({ limit: 3, lockout: '1h' });
    await inTurn(limiter, 'a', 3);
    await limiter.peek('a');
    kit.clock.advance(MINUTE);
    expect(await allowedInTurn(limiter, 'a', 3)).toBe(3);
  });

  test('repeat offences climb the list, stay at its end, and are forgotten after a quiet day', async () => {
    const limiter = kit.limiter({ ...QUARTER, lockout: ['1m', '10m', '1h'] });
    for (const length of [MINUTE, 10 * MINUTE, HOUR, HOUR]) {
      expect(await offend(limiter)).toMatchObject({ retryAfterMs: length });
      kit.clock.advance(length);
    }
    kit.clock.advance(DAY);
    expect(await offend(limiter)).toMatchObject({ retryAfterMs: MINUTE });
  });

  test('parallel refusals are one offence', async () => {
    const limiter = kit.limiter({ ...QUARTER, lockout: ['1m', '1h'] });
    expect(await admitted(limiter, 'a', 20)).toBe(3);
    kit.clock.advance(MINUTE);
    expect(await admitted(limiter, 'a', 20)).toBe(3);
    expect(await limiter.peek('a')).toMatchObject({ retryAfterMs: HOUR });
  });

  test('a refusal by another rule starts none, and that rule does not start afresh', async () => {
    const limiter = kit.limiter({
      rules: [
        { name: 'guesses', ...QUARTER },
        { name: 'second', limit: 2, window: '1s' },
        { name: 'day', limit: 5, window: '1d' },
      ],
    });
    expect((await inTurn(limiter, 'a', 3))[2]).toMatchObject({ outcome: 'refused', retryAfterMs: 1000 });
    kit.clock.advance(1000);
    expect((await inTurn(limiter, 'a', 2))[1]).toMatchObject({
      rule: 'guesses',
      violated: ['guesses'],
      retryAfterMs: HOUR,
    });
    kit.clock.advance(HOUR);
    expect((await limiter.peek('a')).rules.map(({ remaining }) => remaining)).toEqual([3, 2, 2]);
  });

  test("it falls on its own rule's client", async () => {
    const rules = [
      { name: 'user', ...QUARTER },
      { name: 'tenant', limit: 100, key: (key) => key.split('/')[0] },
    ];
    const limiter = kit.limiter({ rules });
    expect(await offend(limiter, 'acme/ann')).toMatchObject({ outcome: 'banned', retryAfterMs: HOUR });
    expect(await limiter.consume('acme/bob')).toMatchObject({
      allowed: true,
      rules: [{ remaining: 2 }, { remaining: 96 }],
    });
  });

  test('a cost that can never fit neither locks the client out nor refills its quota', async () => {
    const limiter = kit.limiter(QUARTER);
    await limiter.consume('a', 2);
    expect(await limiter.consume('a', 4)).toMatchObject({ allowed: false, retryAfterMs: Infinity });
    expect(await limiter.peek('a')).toMatchObject({ allowed: true, remaining: 1 });
  });

  test('a refund from before it gives the fresh start nothing extra', async () => {
    const limiter = kit.limiter({ ...QUARTER, algorithm: 'sliding-window' });
    const early = await limiter.consume('a', 3);
    await limiter.consume('a');
    kit.clock.advance(HOUR);
    await limiter.consume('a', 3);
    await early.settle(0);
    expect(await limiter.consume('a')).toMatchObject({ allowed: false });
  });

  test.each(['unban', 'reset'])('it is in bans() until %s lifts it', async (method) => {
    const limiter = kit.limiter({ rules: [{ name: 'guesses', ...QUARTER }] });
    await offend(limiter);
    const bans = await limiter.bans();
    expect(bans).toMatchObject([{ key: 'a', rule: 'guesses', manual: false }]);
    expect(Number(bans[0].until)).toBe(kit.clock.now + HOUR);
    await limiter[method]('a');
    expect(await limiter.bans()).toEqual([]);
    expect(await admitted(limiter, 'a', 10)).toBe(3);
  });

  test('a ban by hand gives no fresh start when it ends', async () => {
    const limiter = kit.limiter(QUARTER);
    await inTurn(limiter, 'a', 2);
    await limiter.ban('a', '1m');
    await limiter.consume('a');
    kit.clock.advance(MINUTE);
    expect(await limiter.peek('a')).toMatchObject({ allowed: true, remaining: 1 });
  });

  test('in shadow it reports and refuses nobody', async () => {
    const limiter = kit.limiter({ rules: [{ limit: 100 }, { name: 'trial', ...QUARTER, shadow: true }] });
    expect((await inTurn(limiter, 'a', 5)).map(({ outcome }) => outcome).slice(2)).toEqual([
      'allowed',
      'shadow',
      'shadow',
    ]);
    expect(await limiter.bans()).toEqual([]);
  });

  test('Retry-After, the reset field and the body all give its length from the first refusal', async () => {
    const client = await clientFor(kit.middleware(QUARTER));
    await statuses(3, () => client.get('/'));
    const { status, headers, body } = await client.get('/');
    expect([status, headers['retry-after'], headers['ratelimit-reset'], body.retryAfter]).toEqual([
      429,
      '3600',
      '3600',
      3600,
    ]);
  });

  if (store === 'memory') return;
  test('another process honours it, and they share one fresh start', async () => {
    const [first, second] = [kit.limiter({ name: 'pin', ...QUARTER }), kit.limiter({ name: 'pin', ...QUARTER })];
    await offend(first);
    kit.clock.advance(MINUTE);
    expect(await second.consume('a')).toMatchObject({ retryAfterMs: 59 * MINUTE });
    kit.clock.advance(59 * MINUTE);
    const [one, other] = await Promise.all([admitted(first, 'a', 5), admitted(second, 'a', 5)]);
    expect(one + other).toBe(3);
  });
});

describe('lockout is refused at construction', () => {
  const kit = useLimiters();

  test.each([
    [{ lockout: [] }],
    [{ lockout: 'soon' }],
    [{ lockout: '1m', concurrency: 2 }],
    [{ lockout: '1m', prefetch: true }],
  ])('in %j', (options) => expect(() => kit.limiter(options)).toThrow(/lockout/));
});

describe('through an outage', () => {
  const { begin, end } = OUTAGES.killed;
  const optionsWith = (clock) => ({ limit: 3, window: '90d', lockout: '1h', clock });

  scenario(
    'a lockout holds, ends on time, and its fresh start is spent once',
    async (rig) => {
      const clock = testClock();
      await rig.start(DURABLE);
      const limiter = rig.limiter(optionsWith(clock));
      await inTurn(limiter, 'a', 4);
      await begin(rig.server);
      clock.advance(HOUR - 1);
      expect(await limiter.consume('a')).toMatchObject({ allowed: false, degraded: true, retryAfterMs: 1 });
      clock.advance(1);
      expect(await allowedInTurn(limiter, 'a', 2)).toBe(2);
      await end(rig.server);
      await recovered(limiter);
      expect(await rig.witness(optionsWith(clock)).peek('a')).toMatchObject({ allowed: true, remaining: 1 });
    },
    ['a URL'],
  );

  scenario(
    'a lockout that began in memory reaches Redis, and is still followed by a fresh start',
    async (rig) => {
      const clock = testClock();
      await rig.start(DURABLE);
      const limiter = rig.limiter(optionsWith(clock));
      await inTurn(limiter, 'a', 2);
      await begin(rig.server);
      expect((await inTurn(limiter, 'a', 2))[1]).toMatchObject({ allowed: false, retryAfterMs: HOUR });
      clock.advance(MINUTE);
      await end(rig.server);
      await recovered(limiter);
      const witness = rig.witness(optionsWith(clock));
      expect(await witness.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 59 * MINUTE });
      clock.advance(59 * MINUTE);
      expect(await allowedInTurn(witness, 'a', 5)).toBe(3);
    },
    ['a URL'],
  );

  scenario(
    'a repeat offence climbs the list from where Redis left it',
    async (rig) => {
      const clock = testClock();
      await rig.start(DURABLE);
      const limiter = rig.limiter({ ...optionsWith(clock), lockout: ['1m', '1h'] });
      await inTurn(limiter, 'a', 4);
      await begin(rig.server);
      clock.advance(MINUTE);
      expect((await inTurn(limiter, 'a', 4))[3]).toMatchObject({ degraded: true, retryAfterMs: HOUR });
    },
    ['a URL'],
  );

  scenario(
    'a lockout that began and ended in memory is not served again',
    async (rig) => {
      const clock = testClock();
      await rig.start(DURABLE);
      const limiter = rig.limiter(optionsWith(clock));
      await inTurn(limiter, 'a', 3);
      await begin(rig.server);
      await limiter.consume('a');
      clock.advance(HOUR);
      expect(await limiter.consume('a')).toMatchObject({ allowed: true });
      await end(rig.server);
      await recovered(limiter);
      expect(await rig.witness(optionsWith(clock)).peek('a')).toMatchObject({ allowed: true, remaining: 2 });
    },
    ['a URL'],
  );
});
