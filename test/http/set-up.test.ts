// A wrong set-up gets one warning, and a right one gets none.
import express from 'express';
import { rateLimiter as fastifyLimiter } from 'express-weir/fastify';
import { rateLimiter as fetchLimiter, loginLimiter as fetchLogins } from 'express-weir/fetch';
import Fastify from 'fastify';
import { appWith, serve } from '../support/app';
import { lambdaFor } from '../support/lambda';
import { useLimiters } from '../support/stores';

const kit = useLimiters();
const PROXY = '10.0.0.2';
const visitor = (i) => `203.0.${113 + (i >> 8)}.${i & 255}`;
const colleague = (i) => `10.1.0.${i % 40}`;
const edge = (i) => `198.18.0.${i % 60}`;

const once = (make) => make();
const forEachRequest = (make) => (first, second, third) => make()(first, second, third);

/** Each gives a function that sends a request. `route(request)` is the app behind the limiter, and gives a status. */
const ADAPTERS = {
  Express(options, route, made = once) {
    const send = lambdaFor(
      made(() => kit.middleware(options)),
      (req, res) => res.sendStatus(route(req)),
    );
    return (address, headers) => send({ address, headers });
  },
  Fastify(options, route, made = once) {
    const app = Fastify().addHook(
      'onRequest',
      made(() => kit.middleware(options, fastifyLimiter)),
    );
    app.get('/', (request, reply) => reply.code(route(request)).send());
    const send = lambdaFor((req, res) => app.ready(() => app.routing(req, res)));
    return (address, headers) => send({ address, headers });
  },
  fetch(options, route, made = once) {
    const limit = made(() => kit.middleware(options, fetchLimiter));
    return (address, headers) => {
      const request = new Request('http://localhost/', { headers });
      return limit(request, () => new Response(null, { status: route(request) }), { address });
    };
  },
};

describe.each(Object.keys(ADAPTERS))('on %s', (name) => {
  /** `requestOf(i)` gives the peer and the headers of each request. */
  async function warningsAfter(options, requestOf, { count = 250, route = () => 200 } = {}) {
    const send = ADAPTERS[name]({ limit: 5, ...options }, route);
    for (let i = 0; i < count; i++) await send(...requestOf(i));
    return kit.warnings;
  }
  const via =
    (chainOf, peer = PROXY) =>
    (i) => [peer, { 'x-forwarded-for': chainOf(i) }];
  const oneWith = (...parts) => [expect.stringMatching(new RegExp(parts.join('.*')))];

  test.each([
    [
      'two proxies, one trusted',
      { trustProxy: 1 },
      via((i) => `${visitor(i)}, 10.0.0.7`),
      '10.0.0.7',
      '`trustProxy: 2`',
    ],
    ['three proxies', { trustProxy: 1 }, via((i) => `${visitor(i)}, 10.0.1.1, 10.0.0.${i % 3}`), '', '`trustProxy: 3`'],
    [
      'a proxy that is not listed',
      { trustProxy: PROXY },
      via((i) => `${visitor(i)}, 10.0.0.7`),
      '10.0.0.7',
      '`trustProxy: 2`',
    ],
    [
      'two proxies in an office',
      { trustProxy: 1 },
      via((i) => `${colleague(i)}, 10.0.0.7`),
      '10.0.0.7',
      '`trustProxy: 2`',
    ],
    [
      'a header that never comes',
      { trustProxy: 1, ipHeader: 'cf-connecting-ip' },
      via(visitor),
      'cf-connecting-ip',
      "ipHeader: 'x-forwarded-for'",
    ],
    [
      'only X-Real-IP',
      { trustProxy: 1 },
      (i) => [PROXY, { 'x-real-ip': visitor(i) }],
      PROXY,
      "`trustProxy: 1, ipHeader: 'x-real-ip'`",
    ],
    [
      'only Forwarded',
      {},
      (i) => [PROXY, { forwarded: `for=${visitor(i)};proto=https` }],
      PROXY,
      "ipHeader: 'forwarded'",
    ],
    ['no trusted proxy', {}, via(visitor), 'no proxy is trusted', '`trustProxy: 1`'],
    [
      'no trusted proxy, after health checks',
      {},
      (i) => (i < 90 ? ['10.0.0.1', {}] : via(visitor)(i)),
      PROXY,
      '`trustProxy: 1`',
    ],
    [
      'two proxies, and a health check among each four requests',
      { trustProxy: 1 },
      (i) => (i % 4 ? via((n) => `${visitor(n)}, 10.0.0.7`)(i) : [`10.0.0.${i % 3}`, {}]),
      '10.0.0.7',
      '`trustProxy: 2`',
    ],
    [
      'a CDN that is not trusted',
      {},
      (i) => [edge(i), { 'x-forwarded-for': visitor(i), via: '1.1 cdn' }],
      '',
      '`trustProxy: 1`',
    ],
    [
      'a CDN before the one trusted proxy',
      { trustProxy: 1 },
      (i) => [PROXY, { 'x-forwarded-for': `${visitor(i)}, ${edge(i)}`, 'cdn-loop': 'cdn' }],
      '198.18.0.',
      '`trustProxy: 2`',
    ],
  ])('%s: one warning', async (_, options, requestOf, ...words) => {
    expect(await warningsAfter(options, requestOf)).toEqual(
      oneWith(...words, 'troubleshooting.md#everyone-is-limited'),
    );
  });

  test.each(['x-forwarded-for', 'x-real-ip'])(
    'the first request through an untrusted nginx that sends %s: one warning',
    async (header) => {
      const requestOf = () => ['127.0.0.1', { [header]: '192.0.2.1' }];
      expect(await warningsAfter({}, requestOf, { count: 1 })).toEqual(
        oneWith(header, '`trustProxy: 1', 'each limiter'),
      );
    },
  );

  test('health checks before a launch do not use up the requests that are looked at', async () => {
    const requestOf = (i) => (i < 1100 ? ['10.0.0.1', {}] : via(visitor)(i));
    expect(await warningsAfter({}, requestOf, { count: 1200 })).toEqual(oneWith('no proxy is trusted'));
  });

  test('a lone proxy on the internet: one warning, once it has brought the first 1,000 requests', async () => {
    expect(await warningsAfter({}, via(visitor, '198.18.0.1'), { count: 1000 })).toEqual(oneWith('198.18.0.1'));
  });

  test.each([
    ['no proxy', {}, (i) => [visitor(i), {}]],
    ['one proxy', { trustProxy: 1 }, via(visitor)],
    ['two proxies', { trustProxy: 2 }, via((i) => `${visitor(i)}, 10.0.0.7`)],
    [
      'a proxy that sends two headers',
      { trustProxy: 1 },
      (i) => [PROXY, { 'x-forwarded-for': visitor(i), 'x-real-ip': visitor(i) }],
    ],
    [
      "a CDN's own header",
      { trustProxy: 1, ipHeader: 'cf-connecting-ip' },
      (i) => [
        PROXY,
        { 'cf-connecting-ip': visitor(i), 'x-forwarded-for': `${visitor(i)}, ${edge(i)}`, 'x-real-ip': edge(i) },
      ],
    ],
    ['only health checks', { trustProxy: 1 }, () => [PROXY, {}]],
    ['a private network', { trustProxy: 1 }, via(colleague)],
    ['one client on a private network', { trustProxy: 1 }, via(() => '10.1.0.1')],
    ['a private network with no proxy', {}, (i) => [colleague(i), {}]],
    ['a client that forges', { trustProxy: 1 }, via((i) => `${visitor(i)}, 192.0.2.66`)],
    [
      'a client that forges a CDN',
      { trustProxy: 1 },
      (i) => [PROXY, { 'x-forwarded-for': `${visitor(i)}, 192.0.2.66`, via: 'cdn' }],
    ],
    ['clients that forge private hops', { trustProxy: 1 }, via((i) => `${colleague(i)}, ${visitor(i)}`)],
    ['a client that forges, with no proxy', {}, via(visitor, '192.0.2.66')],
    ['a colleague who forges', { trustProxy: 1 }, via((i) => (i % 2 ? colleague(i) : `${visitor(i)}, 10.1.0.66`))],
    ['a colleague who forges, with no proxy', {}, (i) => (i % 2 ? via(visitor, '10.1.0.66')(i) : [colleague(i), {}])],
    [
      'offices behind their own proxies',
      { trustProxy: 1 },
      (i) => [PROXY, { 'x-forwarded-for': `${colleague(i)}, ${visitor(i % 5)}`, via: 'squid' }],
    ],
    ['a header of rubbish', { trustProxy: 1 }, via((i) => `x${i}, ,,, 10.0.0.7`)],
    ['trustProxy: 0', { trustProxy: 0 }, via(visitor)],
    ['a key that needs no address', { key: () => 'all' }, via(visitor)],
  ])('%s: no warning', async (_, options, requestOf) => {
    expect(await warningsAfter(options, requestOf)).toEqual([]);
  });

  test('only the first 1,000 requests are looked at', async () => {
    const requestOf = via((i) => (i < 1000 ? visitor(i) : `${visitor(i)}, 10.0.0.7`));
    expect(await warningsAfter({ trustProxy: 1 }, requestOf, { count: 1200 })).toEqual([]);
  });

  describe('a key function', () => {
    const key = (req) => req.user?.id;
    const from = (headersOf) => (i) => [visitor(i), headersOf(i)];
    const signIn = (req) => Object.assign(req, { user: { id: 'ann' } }) && 200;
    const bearer = from((i) => ({ authorization: `Bearer ${i}` }));

    test.each([
      ['tokens', bearer, undefined],
      ['one token from one address', () => ['192.0.2.1', { authorization: 'Bearer a' }], undefined],
      ['API keys', from((i) => ({ 'x-api-key': `${i}` })), undefined],
      ['passwords', from((i) => ({ authorization: `Basic ${btoa(`user${i}:a`)}` })), undefined],
      ['sessions', from((i) => ({ cookie: `sid=${i}` })), signIn],
      ['sessions from one address', (i) => ['192.0.2.1', { cookie: `sid=${i}` }], signIn],
      [
        'an id in the session',
        from((i) => ({ cookie: `sid=${i}` })),
        (req) => Object.assign(req, { session: { userId: 7 } }) && 200,
      ],
    ])('that runs before authentication by %s: one warning', async (_, requestOf, route) => {
      expect(await warningsAfter({ key }, requestOf, { route })).toEqual(oneWith('`key`', 'after your authentication'));
    });

    test('that puts a missing user into a template: one warning', async () => {
      const options = { key: (req) => `user:${req.user?.id}` };
      expect(await warningsAfter(options, bearer)).toEqual(oneWith('`undefined`', 'after your authentication'));
    });

    let calls = 0;
    test.each([
      ['visitors who are not signed in', { key }, from(() => ({})), undefined],
      ['visitors with cookies', { key }, from((i) => ({ cookie: `theme=${i}` })), undefined],
      ['a password for the whole site', { key }, from(() => ({ authorization: `Basic ${btoa('a:b')}` })), undefined],
      ['a guesser of tokens', { key }, (i) => ['192.0.2.66', { authorization: `Bearer ${i}` }], () => 401],
      ['a few users', { key: () => (calls++ % 30 === 29 ? 'ann' : undefined) }, bearer, undefined],
      [
        'users with no team',
        { rules: [{ key: () => undefined }, { key: () => 'ann' }], limit: undefined },
        bearer,
        undefined,
      ],
    ])('with %s: no warning', async (_, options, requestOf, route) => {
      expect(await warningsAfter(options, requestOf, { route })).toEqual([]);
    });
  });

  describe('an unnamed limiter', () => {
    const make = (limit) => ADAPTERS[name]({ limit }, () => 200);

    test('that is made for each request: one warning', async () => {
      const send = ADAPTERS[name]({ limit: 71 }, () => 200, forEachRequest);
      for (let i = 0; i < 60; i++) await send('192.0.2.1', {});
      expect(kit.warnings).toEqual(oneWith('made while handling a request', '`name`'));
    });

    test('for each of 30 routes, or made late for each of 30 tenants: no warning', async () => {
      for (const send of Array.from({ length: 30 }, () => make(72))) await send('192.0.2.1', {});
      const tenants = [];
      for (let i = 0; i < 30; i++) {
        tenants.push(make(73));
        for (const send of [tenants[i], tenants[i >> 1]]) await send('192.0.2.1', {});
      }
      expect(kit.warnings).toEqual([]);
    });
  });
});

test('a test suite that makes an app for each of its tests gets no warning', async () => {
  for (let i = 0; i < 25; i++) await (await serve(appWith(kit.middleware({ limit: 74 })))).get('/').expect(200);
  expect(kit.warnings).toEqual([]);
});

test('a limiter that is made in a handler gets its warning, though each request comes through a new server', async () => {
  const app = appWith((req, res, next) => kit.middleware({ limit: 75 })(req, res, next));
  for (let i = 0; i < 5; i++) await (await serve(app)).get('/').expect(200);
  expect(kit.warnings).toEqual([expect.stringContaining('made while handling a request')]);
});

test('a Fastify suite that makes an app for each of its tests, and listens on no port, gets no warning', async () => {
  for (let i = 0; i < 25; i++) await ADAPTERS.Fastify({ limit: 76 }, () => 200)('192.0.2.1', {});
  expect(kit.warnings).toEqual([]);
});

test.each([
  ['attempt', (request) => kit.middleware({ trustProxy: 1 }, fetchLogins).attempt(request, 'ann')],
  ['consume', (request) => kit.middleware({ trustProxy: 1, limit: 77 }, fetchLimiter).limiter.consume(request)],
])('a limiter that is made for each call of `%s` gets its warning', async (_, call) => {
  for (let i = 0; i < 30; i++)
    await call(new Request('http://localhost/', { headers: { 'x-forwarded-for': visitor(i) } }));
  expect(kit.warnings).toEqual([expect.stringContaining('made while handling a request')]);
});

test("Express's own `trust proxy` is checked too", async () => {
  const app = express()
    .set('trust proxy', 1)
    .use(kit.middleware({ limit: 5 }));
  const send = lambdaFor(app);
  for (let i = 0; i < 250; i++)
    await send({ address: PROXY, headers: { 'x-forwarded-for': `${visitor(i)}, 10.0.0.7` } });
  expect(kit.warnings).toEqual([
    expect.stringMatching(/100 requests.*10\.0\.0\.7.*set\('trust proxy', 2\).*`trustProxy: 2`/),
  ]);
});

describe('on Express alone', () => {
  async function warningsOf(app, headersOf = (i) => ({ 'x-forwarded-for': visitor(i) })) {
    // On a real server, since serverless-http gives each request an `ip` of its own.
    const client = await serve(app);
    for (let i = 0; i < 60; i++) await client.get('/').set(headersOf(i));
    return kit.warnings;
  }

  test('three limiters behind one untrusted proxy: one warning', async () => {
    const app = express().use([100, 50, 30].map((limit) => kit.middleware({ limit })));
    expect(await warningsOf(app)).toEqual([expect.stringContaining("app.set('trust proxy', 1)")]);
  });

  test.each([
    [false, 1],
    [1, 0],
  ])('a key function that returns `req.ip`, with `trust proxy` %s: %i warnings', async (trust, count) => {
    const limit = kit.middleware({ key: (req) => req.user?.id ?? req.ip });
    expect(await warningsOf(express().set('trust proxy', trust).use(limit))).toHaveLength(count);
  });

  test("a key function that returns `req.ip`, beside the limiter's own `trustProxy`: one warning", async () => {
    const limit = kit.middleware({ trustProxy: 1, key: (req) => req.ip });
    expect(await warningsOf(express().use(limit))).toEqual([expect.stringContaining('Return nothing in its place')]);
  });

  test('a key function that reads `res.locals` before authentication: one warning', async () => {
    const limit = kit.middleware({ limit: 5, key: (_req, res) => res.locals.user?.id });
    const app = express().use(limit, (_req, res) => res.json(Object.assign(res.locals, { user: { id: 7 } })));
    expect(await warningsOf(app, (i) => ({ cookie: `sid=${i}` }))).toEqual([expect.stringContaining('`key`')]);
  });
});
