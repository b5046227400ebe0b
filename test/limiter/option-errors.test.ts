import { useLimiters } from '../support/stores';

const kit = useLimiters();

function errorOf(options) {
  try {
    kit.middleware(options);
  } catch (error) {
    return error;
  }
  throw new Error('The options were accepted.');
}

describe('a bare duration that looks like milliseconds', () => {
  test.each([
    [60_000, /'1m'/, /'1000m'/],
    [900_000, /'15m'/, /'250h'/],
    [3_600_000, /'1h'/, /'1000h'/],
    [86_400_000, /'1d'/, /'1000d'/],
  ])('window: %i is an error that gives both readings', (window, asMilliseconds, asSeconds) => {
    const { code, message } = errorOf({ window });
    expect(code).toBe('WEIR_INVALID_OPTION');
    expect(message).toMatch(asMilliseconds);
    expect(message).toMatch(asSeconds);
  });

  test.each([
    1000,
    5000,
    10_000,
    15_000,
    30_000,
    90_000,
    120_000,
    300_000,
    600_000,
    1_800_000,
    7_200_000,
    43_200_000,
    ' 900000 ',
  ])('so is window: %j', (window) => expect(errorOf({ window }).message).toMatch(/millisecond/));

  test.each([604_800_000, 2_592_000_000])('so is window: %i, which as seconds is too long', (window) => {
    expect(errorOf({ window }).message).toMatch(/millisecond/);
  });

  test.each([
    0.5,
    1,
    60,
    300,
    600,
    900,
    1800,
    3600,
    7200,
    18_000,
    36_000,
    43_200,
    86_400,
    432_000,
    604_800,
    864_000,
    2_592_000,
    7_776_000,
    8_640_000,
    31_536_000,
    315_360_000,
    '3600',
  ])('window: %j is seconds', async (window) =>
    expect((await kit.limiter({ window }).consume('a')).resetMs).toBe(Number(window) * 1000),
  );

  test.each(['60000s', '900000ms', '1000 seconds'])('a unit settles it: %s', (window) => {
    expect(() => kit.limiter({ window })).not.toThrow();
  });

  test.each([
    [{ timeout: 250 }, 'timeout'],
    [{ timeout: '100' }, 'timeout'],
    [{ timeout: 3000 }, 'timeout'],
    [{ maxDelay: 500 }, 'maxDelay'],
    [{ syncEvery: 100 }, 'syncEvery'],
    [{ lockout: 900_000 }, 'lockout'],
    [{ lockout: ['1m', 3_600_000] }, 'lockout'],
    [{ ban: { after: 1, for: 600_000 } }, 'ban.for'],
    [{ rules: [{ limit: 1, window: 60_000 }] }, 'rules[0].window'],
    [{ methods: { POST: [10, 60_000] } }, 'methods.POST'],
    [{ routes: { '/a': [10, 60_000] } }, '/a'],
  ])('%j is an error too', (options, place) => {
    const { message } = errorOf(options);
    expect(message).toContain(place);
    expect(message).toMatch(/millisecond/);
  });

  test.each([[{ timeout: 0.25 }], [{ timeout: 5 }], [{ maxDelay: 0 }], [{ maxDelay: 30 }]])(
    '%j is seconds',
    (options) => {
      expect(() => kit.middleware(options)).not.toThrow();
    },
  );

  test.each([
    ['ban', (limiter) => limiter.ban('a', 3_600_000)],
    ['acquire', (limiter) => limiter.acquire('a', { maxWait: 500 })],
    ['wrap', async (limiter) => limiter.wrap(() => {}, { maxWait: 5000 })()],
    ['override', (limiter) => limiter.override({ key: 'a', limit: 5, for: 3_600_000 })],
  ])('is an error as an argument of %s', async (_name, call) => {
    await expect(call(kit.limiter())).rejects.toThrow(/millisecond/);
  });
});

test.each([
  [{ passOnStoreError: true }, "onStoreError: 'allow'"],
  [{ passOnStoreError: false }, "onStoreError: 'deny'"],
  [{ skipSuccessfulRequests: true }, "count: 'failed'"],
  [{ skipSuccessfulRequests: false }, 'Remove it'],
  [{ legacyHeaders: false }, 'Remove it'],
  [{ trustProxy: ' True' }, 'the number of proxies'],
])('the advice for %j keeps its meaning', (options, advice) => {
  expect(errorOf(options).message).toContain(advice);
});

describe('all option errors come at once', () => {
  test.each([
    [
      { windowMs: 900_000, max: 100, standardHeaders: true, legacyHeaders: false, keyGenerator: () => 'a' },
      ['windowMs', 'max', 'standardHeaders', 'legacyHeaders', 'keyGenerator'],
    ],
    [{ points: 10, duration: 60, blockDuration: 60 }, ['points', 'duration', 'blockDuration', 'lockout']],
    [{ limit: -1, window: 'soon', statusCode: 429 }, ['`limit`', '`window`', 'statusCode']],
    [
      { rules: [{ max: 1, windowMs: 2 }, { limit: 'x' }], methods: { POST: [1, 'x'] } },
      ['rules[0].max', 'rules[0].windowMs', 'rules[1].limit', 'methods.POST'],
    ],
    [{ limit: -1, burst: 5, handler() {}, message: 'no' }, ['`limit`', 'burst', 'handler']],
  ])('for %j', (options, places) => {
    const { message } = errorOf(options);
    for (const place of places) expect(message).toContain(place);
  });

  test('and none shows a password', () => {
    expect(errorOf({ redis: 'http://:hunter2@localhost', max: 1, url: 'redis://:hunter2@x' }).message).not.toContain(
      'hunter2',
    );
  });
});
