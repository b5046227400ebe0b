import express from 'express';
import express4 from 'express4';
import methodOverride from 'method-override';
import { holder, serve, statuses } from '../support/app';
import { lambdaFor } from '../support/lambda';
import { runRecipe } from '../support/recipe';
import { allowedInTurn } from '../support/rig';
import { onEveryStore, START, useLimiters } from '../support/stores';
import { until } from '../support/until';

const HOUR = 3_600_000;
const count = (list, status) => list.filter((each) => each === status).length;

/** An app whose authentication takes the account from the query. */
const signedIn = (makeApp = express) =>
  makeApp().use((req, res, next) => {
    if (req.query.account) res.locals.account = { id: req.query.account, plan: req.query.plan };
    next();
  });

onEveryStore((kit) => {
  test('the invoice job bills by the contract, whether or not a request followed its change', async () => {
    const limits = { quiet: 100, busy: 100, upgraded: 50 };
    kit.clock.now = Date.UTC(2020, 0, 7);
    const limiter = kit.limiter({ name: 'monthly', limit: (key) => limits[key], calendar: 'month', soft: true });
    for (const [key, used] of [
      ['quiet', 81],
      ['busy', 80],
      ['upgraded', 70],
    ])
      await limiter.consume(key, used);
    Object.assign(limits, { quiet: 20, busy: 20, upgraded: 200 });
    await limiter.consume('busy');
    kit.clock.now = Date.UTC(2020, 1, 2);
    const invoices = {};
    const addInvoice = (key, _start, overage) => Object.assign(invoices, { [key]: overage });
    const { exports } = await runRecipe(kit, 'api-policy.md', 'Invoices', {
      allowanceOf: (key) => limits[key],
      addInvoice,
    });
    await exports.billOverage(limiter);
    expect(invoices).toEqual({ quiet: 61, busy: 61 });
  });

  test('the soft rule and the invoice job bill a month of requests', async () => {
    kit.clock.now = Date.UTC(2020, 0, 7);
    const authenticated = express().use((_req, res, next) => {
      res.locals.account = { id: 'acme' };
      next();
    });
    const { app, limiters } = await runRecipe(kit, 'api-policy.md', 'Overage', { app: authenticated });
    await limiters[0].consume('acme', { monthly: 9999 });
    const send = lambdaFor(app);
    expect(await statuses(3, () => send())).toEqual([200, 200, 200]);
    const addInvoice = jest.fn();
    const { exports } = await runRecipe(kit, 'api-policy.md', 'Invoices', { allowanceOf: () => 10_000, addInvoice });
    await exports.billOverage(limiters[0]);
    expect(addInvoice).not.toHaveBeenCalled();
    kit.clock.now = Date.UTC(2020, 1, 2);
    await exports.billOverage(limiters[0]);
    expect(addInvoice.mock.calls).toEqual([['acme', Date.UTC(2020, 0, 1), 2]]);
  });

  const recipe = (heading, scope?) => runRecipe(kit, 'recipes.md', heading, scope);

  describe('plans', () => {
    async function setUp() {
      const { app, limiters } = await recipe('Plans', { app: signedIn() });
      return { send: lambdaFor(app), limiter: limiters[0] };
    }

    test('a refreshed token is no new quota, and another account has its own', async () => {
      const { send } = await setUp();
      const seen = await statuses(12, (i) =>
        send({ query: { account: 'ann' }, headers: { authorization: `Bearer ${i}` } }),
      );
      expect(count(seen, 200)).toBe(10);
      expect((await send({ query: { account: 'bob' } })).status).toBe(200);
    });

    test('a request with no account is on the free plan by its address, and staff have no limit', async () => {
      const { send } = await setUp();
      expect(count(await statuses(12, () => send()), 200)).toBe(10);
      expect(count(await statuses(120, () => send({ query: { account: 'sam', plan: 'staff' } })), 200)).toBe(120);
    });

    test('1,000 requests on free leave 199,000 on pro', async () => {
      const { send, limiter } = await setUp();
      for (let i = 0; i < 100; i++) {
        await limiter.consume('ann', 10, { plan: 'free' });
        kit.clock.advance(10_000);
      }
      expect((await send({ query: { account: 'ann' } })).status).toBe(429);
      const { body } = await send({ query: { account: 'ann', plan: 'pro' } });
      expect(body.rules[1]).toMatchObject({ name: 'monthly', remaining: 199_000 - 1 });
    });
  });

  describe.each([
    ['Express 5', express],
    ['Express 4', express4],
  ])('a cost known only afterwards, on %s', (_name, makeApp) => {
    async function setUp(complete) {
      const { app, limiters } = await recipe('A cost known only afterwards', { app: signedIn(makeApp), complete });
      app.use((error, _req, res, _next) => res.sendStatus(error.status ?? 500));
      const client = await serve(app);
      return {
        post: (body?) => client.post('/completions?account=ann').send(body),
        remaining: async () => (await limiters[0].peek('ann')).remaining,
      };
    }

    test('4,000 are reserved, and 500 kept', async () => {
      let whileRunning;
      const { post, remaining } = await setUp(async () => {
        whileRunning = await remaining();
        return { text: 'Hello', tokens: 500 };
      });
      await post({ maxTokens: 4000 }).expect(200);
      expect([whileRunning, await remaining()]).toEqual([96_000, 99_500]);
    });

    test('a bad maxTokens is a 400, and costs nothing', async () => {
      const complete = jest.fn();
      const { post, remaining } = await setUp(complete);
      await post().expect(400);
      for (const maxTokens of [undefined, null, -1, 0, 1.5, '10', [10], 1e20]) await post({ maxTokens }).expect(400);
      expect(complete).not.toHaveBeenCalled();
      expect(await remaining()).toBe(100_000);
    });

    test('a handler that throws keeps no reservation', async () => {
      const { post, remaining } = await setUp(() => Promise.reject(new Error('no model')));
      await post({ maxTokens: 4000 }).expect(500);
      expect(await remaining()).toBe(100_000);
    });
  });

  test('requests in flight: two for an account, whatever its tokens', async () => {
    const hold = holder();
    const { app } = await recipe('Requests in flight', { app: signedIn() });
    const send = lambdaFor(app, hold);
    const start = (account, token) => send({ path: '/export', query: { account }, headers: { authorization: token } });
    const running = [start('ann', 'a'), start('ann', 'b'), start('bob', 'c')];
    await until(() => hold.held.length === 3);
    expect(await start('ann', 'd')).toMatchObject({ status: 429, headers: { 'retry-after': '1' } });
    for (const { next } of hold.held) next();
    await Promise.all(running);
  });

  test('shadow: the trial rule reports and refuses nobody', async () => {
    const log = jest.fn();
    const { app, limiters } = await recipe('Trying a limit in shadow', { console: { log } });
    for (let i = 0; i < 10; i++) {
      await limiters[0].consume('192.0.2.1', 100);
      kit.clock.advance(60_000);
    }
    expect(await lambdaFor(app)()).toMatchObject({ status: 200, headers: { 'ratelimit-policy': '100;w=60' } });
    expect(log.mock.calls).toEqual([['trial would have refused 192.0.2.1']]);
  });

  test('very busy keys: all addresses share one limit', async () => {
    const { app, limiters } = await recipe('Very busy keys');
    await limiters[0].consume('all', 999_995);
    const send = lambdaFor(app);
    expect(count(await statuses(8, (i) => send({ address: `192.0.2.${i}` })), 200)).toBe(5);
  });

  describe('logins', () => {
    const checkPassword = async (_username, password) => password === 'right';
    const loginPage = async (heading, scope = {}) =>
      (await runRecipe(kit, 'logins.md', heading, { checkPassword, ...scope })).app;

    test('a guesser gets five tries at any spelling, and the owner still gets in', async () => {
      const send = lambdaFor(await loginPage('Protect a login'));
      const login = (body, address?) => send({ method: 'POST', path: '/login', body, address });
      const names = ['José', 'jose', 'JOSE ', 'ｊｏｓｅ', 'jose\u0301', 'jose'];
      expect(await statuses(6, (i) => login({ username: names[i] }, '203.0.113.9'))).toEqual([
        401, 401, 401, 401, 401, 429,
      ]);
      expect((await login({ username: 'jose', password: 'right' })).status).toBe(200);
      expect([(await login(undefined)).status, (await login({ username: { $ne: 1 } })).status]).toEqual([401, 401]);
    });

    test("a guesser's own PINs do not clear its address, though every answer is a redirect", async () => {
      const checkPin = async ({ id }) => id === 'mallory';
      const send = lambdaFor(await loginPage('Your own rules', { app: signedIn(), checkPin }));
      const verify = (account) => send({ method: 'POST', path: '/verify-pin', query: { account } });
      expect(count(await statuses(120, () => verify('ann')), 302)).toBe(5);
      let guesses = 0;
      for (let i = 0; i < 70; i++)
        if ((await verify(i % 5 ? `victim${i}` : 'mallory')).headers.location === '/verify-pin') guesses++;
      expect(guesses).toBe(45);
    });

    test('the lockout follows its table', async () => {
      const send = lambdaFor(express.json(), await loginPage('Lockouts'), (_req, res) => res.sendStatus(401));
      const login = () => send({ method: 'POST', path: '/login', body: { username: 'ann' } });
      expect(count(await statuses(10, login), 401)).toBe(10);
      for (const retryAfter of ['3600', '1800']) {
        kit.clock.advance(HOUR / 2);
        expect((await login()).headers['retry-after']).toBe(retryAfter);
      }
      kit.clock.advance(HOUR / 2);
      expect(count(await statuses(11, login), 401)).toBe(10);
    });

    test('the third refusal starts a ban, and bans grow', async () => {
      const { app, limiters } = await runRecipe(kit, 'logins.md', 'Bans');
      const send = lambdaFor(app);
      for (const seconds of [60, 600, 3600, 3600]) {
        await limiters[0].consume('192.0.2.1', 100);
        await statuses(2, () => send());
        expect((await send()).headers['retry-after']).toBe(`${seconds}`);
        kit.clock.advance(seconds * 1000);
      }
    });
  });

  test("rate-limiter-flexible's 10 in 90 days blocks for an hour, not for 90 days", async () => {
    const { failures } = (await runRecipe(kit, 'migrating.md', 'Blocking')).exports;
    expect(await allowedInTurn(failures, 'ann', 12)).toBe(10);
    expect(await failures.consume('ann')).toMatchObject({ retryAfterMs: HOUR });
    kit.clock.advance(HOUR);
    expect(await allowedInTurn(failures, 'ann', 12)).toBe(10);
  });
});

describe('recipes that wait', () => {
  const kit = useLimiters(() => ({ clock: () => Date.now() }));
  const elapsed = () => Date.now() - START;
  beforeEach(() => jest.useFakeTimers({ now: START, doNotFake: ['nextTick', 'setImmediate'] }));
  afterEach(() => jest.useRealTimers());

  test('of 40 requests at once, 10 pass, 20 wait their turn and 10 are refused', async () => {
    const { app, limiters } = await runRecipe(kit, 'recipes.md', 'Waiting rather than refusing');
    const times = { allowed: [], refused: [] };
    for (const event of Object.keys(times)) limiters[0].on(event, () => times[event].push(elapsed()));
    const send = lambdaFor(app);
    const responses = Array.from({ length: 40 }, () => send());
    await responses[9];
    await jest.advanceTimersByTimeAsync(3000);
    expect(count(await statuses(40, (i) => responses[i]), 429)).toBe(10);
    expect(times.refused).toEqual(Array(10).fill(2000));
    expect(times.allowed).toEqual([...Array(10).fill(0), ...Array.from({ length: 20 }, (_, i) => 100 * (i + 1))]);
  });

  describe('pacing', () => {
    /** `changes` replaces options of the recipe's limiter. */
    async function setUp(answer = (_call) => new Response('ok'), changes = {}) {
      const times = [];
      const fetch = async () => answer(times.push(elapsed()));
      const changed = { ...kit, limiter: (options) => kit.limiter({ ...options, ...changes }) };
      const { exports } = await runRecipe(changed, 'recipes.md', 'Pacing outgoing calls', { fetch });
      return { times, call: () => exports.callPartner('/orders') };
    }
    const EVENLY = { limit: 1, window: '250ms' };
    const closestSix = (times) => Math.min(...times.slice(5).map((time, i) => time - times[i]));
    const tooMany = (retryAfter) =>
      new Response('slow down', {
        status: 429,
        headers: retryAfter === undefined ? {} : { 'Retry-After': retryAfter },
      });

    test('never sends six calls within a second and its margin, even around its edge', async () => {
      const { times, call } = await setUp();
      await call();
      await jest.advanceTimersByTimeAsync(900);
      const calls = Array.from({ length: 19 }, call);
      await jest.advanceTimersByTimeAsync(5000);
      await Promise.all(calls);
      expect(times).toHaveLength(20);
      expect(closestSix(times)).toBe(1250);
    });

    test.each([
      ['the recipe', {}, true],
      ['its even spacing', EVENLY, true],
      ['no margin', { window: '1s' }, false],
      ['a lower limit in place of the margin', { limit: 4, window: '1s' }, false],
    ])('with 250 ms of jitter, %s, %j, keeps to five arrivals a second: %s', async (_name, changes, isKept) => {
      const { times, call } = await setUp(undefined, changes);
      const calls = Array.from({ length: 25 }, call);
      await jest.advanceTimersByTimeAsync(10_000);
      await Promise.all(calls);
      // The first five are slow, as on new connections.
      const arrivals = times.map((time, i) => time + (i < 5 ? 250 : 0)).sort((a, b) => a - b);
      expect(closestSix(arrivals) >= 1000).toBe(isKept);
    });

    test.each([
      ['the recipe', {}, 5],
      ['its even spacing', EVENLY, 1],
      ['a leaky bucket', { algorithm: 'leaky-bucket', burst: 8 }, 8],
    ])(
      'of 8 calls at once whose first gets a 429, %s, %j, sends %i before the pause ends',
      async (_name, changes, sent) => {
        const { times, call } = await setUp((number) => (number === 1 ? tooMany('30') : new Response('ok')), changes);
        const calls = Array.from({ length: 8 }, call);
        await jest.advanceTimersByTimeAsync(29_999);
        expect(times).toHaveLength(sent);
        await jest.advanceTimersByTimeAsync(10_000);
        expect((await Promise.all(calls)).map(({ status }) => status)).toEqual(Array(8).fill(200));
      },
    );

    test.each([
      ['30', 30_000],
      [new Date(START + 45_000).toUTCString(), 45_000],
      [new Date(START - 45_000).toUTCString(), 1000],
      ['0', 1000],
      ['1.5', 1500],
      ['soon', 1000],
      [undefined, 1000],
    ])('Retry-After: %s pauses the next calls for %i ms', async (retryAfter, pause) => {
      const { times, call } = await setUp((number) => (number === 1 ? tooMany(retryAfter) : new Response('ok')));
      const first = call();
      await jest.advanceTimersByTimeAsync(10);
      const second = call();
      await jest.advanceTimersByTimeAsync(60_000);
      expect([(await first).status, (await second).status]).toEqual([200, 200]);
      expect(times).toEqual([0, pause, pause]);
    });

    test('gives up after three tries, with a response that can be read', async () => {
      const { times, call } = await setUp(() => tooMany('2'));
      const response = call();
      await jest.advanceTimersByTimeAsync(10_000);
      expect(await (await response).text()).toBe('slow down');
      expect(times).toEqual([0, 2000, 4000]);
    });

    test('throws at once for a pause that is longer than maxWait', async () => {
      const { call } = await setUp(() => tooMany('3600'));
      await expect(call()).rejects.toMatchObject({ code: 'WEIR_RATE_LIMIT_EXCEEDED' });
    });
  });
});

describe('the first set-up', () => {
  const kit = useLimiters();

  test('behind one proxy, the client is the address that the proxy added', async () => {
    const client = await serve((await runRecipe(kit, 'clients.md', 'Proxies')).app);
    await client.get('/whoami').set('X-Forwarded-For', '198.51.100.9, 192.0.2.1').expect(200, '192.0.2.1');
    expect(kit.warnings).toEqual([]);
  });

  test('what is mounted before the limiter spends nothing', async () => {
    const modules = { express: { static: () => express.static(__dirname) } };
    const { app } = await runRecipe(kit, 'troubleshooting.md', "A page's static files use up the limit", { modules });
    const client = await serve(app);
    for (const path of ['/recipes.test.ts', '/healthz']) await client.get(path).expect(200);
    await client.get('/').expect('RateLimit-Remaining', '99');
  });
});

describe('CORS', () => {
  const kit = useLimiters();

  test('a script on another origin can read a 429', async () => {
    const { app, limiters } = await runRecipe(kit, 'clients.md', 'Browsers and CORS');
    await limiters[0].consume('192.0.2.1', 100);
    const { status, headers } = await lambdaFor(app)({ headers: { origin: 'https://app.example' } });
    expect([status, headers['access-control-allow-origin']]).toEqual([429, '*']);
    expect(headers['access-control-expose-headers']).toMatch(/retry-after/i);
  });
});

describe('routes', () => {
  const kit = useLimiters();

  test('a route can have a higher limit than the rest', async () => {
    const send = lambdaFor((await runRecipe(kit, 'api-policy.md', 'A route with a higher limit')).app);
    const passing = async (paths) =>
      (await Promise.all(paths.map((path) => send({ path })))).filter(({ status }) => status !== 429).length;
    expect(await passing(Array(60).fill('/big'))).toBe(50);
    expect(await passing(['/', '/a', '/a/b', '/big/b', '/', '/c', '/d'])).toBe(5);
  });

  test('after method-override, a request counts under the method that it ends up with', async () => {
    const send = lambdaFor(methodOverride('_method'), kit.middleware({ routes: { 'DELETE /users/:id': [1, '1m'] } }));
    await send({ method: 'DELETE', path: '/users/7' });
    expect((await send({ method: 'POST', path: '/users/7', query: { _method: 'DELETE' } })).status).toBe(429);
  });
});
