import { once } from 'node:events';
import { Agent, createServer, request } from 'node:http';
import express5 from 'express';
import express4 from 'express4';
import fc from 'fast-check';
import { appWith, clientFor, holder, serve, statuses } from '../support/app';
import { SEED } from '../support/seed';
import { onEveryStore, useLimiters } from '../support/stores';
import { until } from '../support/until';

const names = ({ body }) => body.rules.map(({ name }) => name);

onEveryStore((kit) => {
  test("an entry's rules apply beside the top level's and the plan's, all or nothing", async () => {
    const client = await clientFor(
      kit.middleware({
        rules: [{ name: 'top', limit: 10 }],
        plans: { pro: [{ name: 'monthly', limit: 100, calendar: 'month' }] },
        plan: () => 'pro',
        methods: { GET: { name: 'reads', limit: 50 } },
        routes: { 'GET /users/:id': [2, '1m'] },
      }),
    );
    expect(await statuses(4, (id) => client.get(`/users/${id}`))).toEqual([200, 200, 429, 429]);
    const { rules } = (await client.get('/other')).body;
    expect(Object.fromEntries(rules.map(({ name, used }) => [name, used]))).toEqual({ reads: 3, monthly: 3 });
  });

  test('a request that the top level refuses spends nothing of its entry', async () => {
    const client = await clientFor(kit.middleware({ limit: 1, window: 1, routes: { '/a': [5, '1h'] } }));
    expect(await statuses(3, () => client.get('/a'))).toEqual([200, 429, 429]);
    kit.clock.advance(1000);
    expect((await client.get('/a')).body.rules).toContainEqual(expect.objectContaining({ name: '/a', used: 2 }));
  });

  test('each entry and each client has its own count, though the limits are alike', async () => {
    const routes = { '/a': [1, 60], '/b': [1, 60], 'POST /a': [1, 60], '/c': [{ limit: 1 }, { limit: 1, window: 1 }] };
    const client = await clientFor(kit.middleware({ key: (req) => req.query.user, routes }));
    const requests = ['ann', 'bob'].flatMap((user) => [
      ...['/a', '/b', '/c'].map((path) => () => client.get(`${path}?user=${user}`)),
      () => client.post(`/a?user=${user}`),
    ]);
    expect(await statuses(8, (index) => requests[index]())).toEqual(Array(8).fill(200));
    expect(await statuses(8, (index) => requests[index]())).toEqual(Array(8).fill(429));
  });

  test("`cost` alone adds no rule, and sets the request's cost", async () => {
    const client = await clientFor(
      kit.middleware({
        cost: 2,
        rules: () => [
          { name: 'credits', limit: 100 },
          { name: 'calls', limit: 100, cost: 1 },
        ],
        routes: { '/search': { cost: 5 }, '/free': { cost: 0 }, '/pages': { cost: (req) => req.query.count } },
      }),
    );
    const used = async (path) => (await client.get(path)).body.rules.map((rule) => rule.used);
    expect(await used('/search')).toEqual([5, 1]);
    expect(await used('/free')).toEqual([5, 2]);
    expect(await used('/pages?count=30')).toEqual([35, 3]);
    expect(await used('/other')).toEqual([37, 4]);
  });

  test.each(['*', ':'])("a %s in a request's path is only text", async (segment) => {
    const client = await clientFor(kit.middleware({ routes: { '/users/:id': [1, 60], '/users/*': false } }));
    expect(await statuses(2, () => client.get(`/users/${segment}`))).toEqual([200, 429]);
  });

  test('an entry can limit requests in flight', async () => {
    const hold = holder();
    const client = await clientFor(
      kit.middleware({ limit: 9, routes: { 'POST /reports/*': { concurrency: 1 } } }),
      hold,
    );
    const first = client.post('/reports/a').then(({ status }) => status);
    await until(() => hold.held.length === 1);
    await client.post('/reports/b/c').expect(429);
    hold.held[0].next();
    expect(await first).toBe(200);
  });

  test('entries that leave no limit at all get a warning', () => {
    kit.middleware({ routes: { '/healthz': false }, limit: 5 });
    kit.middleware({ routes: { '/healthz': false, '/search': [5, '1m'] } });
    expect(kit.warnings).toEqual([]);
    kit.middleware({ routes: { '/healthz': false, '/search': { cost: 5 } } });
    expect(kit.warnings).toEqual([expect.stringContaining('limits nothing')]);
  });

  test('reset, bans and overrides reach the entries', async () => {
    const api = kit.middleware({ routes: { '/a': [1, 60], '/b': [1, 60] } });
    const client = await clientFor(api);
    const both = () => statuses(2, (index) => client.get(['/a', '/b'][index]));
    await both();
    await api.limiter.reset('127.0.0.1', { rule: '/a' });
    expect(await both()).toEqual([200, 429]);
    await api.limiter.override({ rule: '/b', limit: 2 });
    expect(await both()).toEqual([429, 200]);
    await api.limiter.reset('127.0.0.1');
    await api.limiter.ban('127.0.0.1', '1h');
    expect(await both()).toEqual([429, 429]);
    await api.limiter.unban('127.0.0.1');
    expect(await both()).toEqual([200, 200]);
  });
});

describe('matching', () => {
  const kit = useLimiters();
  const entries = (patterns) => Object.fromEntries(patterns.map((pattern) => [pattern, [1e6, '1h']]));

  test('false exempts from all, and calls no function', async () => {
    const fail = jest.fn(() => Promise.reject(new Error('called')));
    const client = await clientFor(
      kit.middleware({ key: fail, rules: fail, cost: fail, routes: { '/healthz': false } }),
    );
    expect((await client.get('/healthz').expect(200)).headers).not.toHaveProperty('ratelimit-limit');
    expect(fail).not.toHaveBeenCalled();
    await client.get('/other').expect(500);
  });

  test('with no top-level limit, what matches nothing is unlimited', async () => {
    const client = await clientFor(kit.middleware({ routes: { '/a': [1, 60] } }));
    expect(await statuses(25, () => client.get('/b'))).toEqual(Array(25).fill(200));
  });

  test("an entry's rules still apply when a rules function gives none", async () => {
    const client = await clientFor(kit.middleware({ rules: () => [], routes: { '/a': [1, 60] } }));
    expect(await statuses(2, () => client.get('/a'))).toEqual([200, 429]);
  });

  const PATTERNS = [
    '/*',
    '/a/*rest',
    '/a/:x',
    'GET /a/:x',
    '/a/b',
    'POST /:x/b/c',
    '/:x/b/c',
    '/a/:x/d',
    '/',
    'HEAD /h',
    'GET /h',
  ];
  test.each([
    ['get', '/a/b', '/a/b'],
    ['get', '/a/z', 'GET /a/:x'],
    ['head', '/a/z', 'GET /a/:x'],
    ['put', '/a/z', '/a/:x'],
    ['post', '/a/b/c', '/a/*rest'],
    ['post', '/z/b/c', 'POST /:x/b/c'],
    ['get', '/z/b/c', '/:x/b/c'],
    ['get', '/a/b/d', '/a/:x/d'],
    ['get', '/A/B/?x=/a/b/d', '/a/b'],
    ['get', '/a', '/*'],
    ['get', '/', '/'],
    ['head', '/h', 'HEAD /h'],
    ['get', '/constructor/__proto__', '/*'],
  ])('%s %s is counted under %s, in any order of writing', async (method, path, entry) => {
    for (const patterns of [PATTERNS, PATTERNS.toReversed()]) {
      const api = kit.middleware({ routes: entries(patterns), headers: 'draft-8' });
      const { headers } = await (await clientFor(api))[method](path);
      expect(headers['ratelimit-policy']).toBe(`"${entry}";q=1000000;w=3600`);
    }
  });

  test('paths are below the mount point', async () => {
    const api = kit.middleware({ routes: entries(['/users', '/v1/users', '/']) });
    const client = await serve(appWith(express5.Router().use('/v1', api)));
    expect(names(await client.get('/v1/users'))).toEqual(['/users']);
    expect(names(await client.get('/v1'))).toEqual(['/']);
  });

  test.each(['get /users', '  GET   /Users/ '])('an entry written as %j works', async (pattern) => {
    const client = await clientFor(kit.middleware({ routes: { [pattern]: [1, 60] } }));
    expect(await statuses(2, () => client.get('/users'))).toEqual([200, 429]);
  });

  test.each([
    ['/users/:id', '/users/:name'],
    ['/users', '/Users/'],
    ['GET /files/*', 'get /files/*rest'],
  ])('%s and %s mean the same, which is an error that names both', (...patterns) => {
    for (const pattern of patterns) expect(() => kit.middleware({ routes: entries(patterns) })).toThrow(pattern);
  });

  test.each([
    'users',
    'FETCH /users',
    '/a/*/b',
    '/a/:',
    '/a/:id?',
    '/a{/:id}',
    '/a/:id(\\d+)',
    '/a?x=1',
    '/a*',
    '/:a-:b',
    '',
  ])('the entry %j is an error, and never one that matches nothing', (pattern) =>
    expect(() => kit.middleware({ routes: entries([pattern]) })).toThrow('routes'),
  );

  test('a bad rule names its entry, and createLimiter has no routes', () => {
    expect(() => kit.middleware({ routes: { 'GET /a': { limit: -1 } } })).toThrow(/GET \/a.*limit/);
    expect(() => kit.limiter({ routes: { '/a': [1, 60] } })).toThrow('routes');
  });

  describe.each([
    ['Express 4', express4, '*'],
    ['Express 5', express5, '*rest'],
  ])('held against %s', (_, express, wildcard) => {
    // Express takes the first route that fits, so these go from the most specific to the least.
    const ROUTES = [
      'GET /users/me',
      'POST /users/:id/posts',
      '/users/:id/posts/:post',
      'GET /users/:id',
      '/users/:id',
      '/files/a.txt',
      '/files/*',
      '/a-b/c',
      '/healthz',
      '/:page',
      '/',
    ];
    const EXEMPT = '/healthz';

    const word = fc.constantFrom(
      'users',
      'me',
      'posts',
      'files',
      'a.txt',
      'healthz',
      '7',
      'c',
      'v1',
      'a%20b',
      '%C3%A9',
    );
    const oddity = fc.constantFrom(
      '',
      '.',
      '..',
      '%2e%2e',
      '%2F',
      '%5C',
      '\\',
      ';x',
      '%00',
      '%',
      '%25',
      '*',
      ':id',
      '+',
      '"',
    );
    const anySegment = fc.oneof(
      word,
      oddity,
      fc.tuple(word, oddity, word).map((parts) => parts.join('')),
    );
    const respell = (text) =>
      fc.oneof(
        { arbitrary: fc.mixedCase(fc.constant(text)), weight: 12 },
        fc.constant(`%${text.charCodeAt(0).toString(16)}${text.slice(1)}`),
        oddity.map((odd) => text + odd),
        oddity.map((odd) => `${odd}/${text}`),
      );
    const segmentFor = (part) => {
      if (part === '*') return fc.array(anySegment, { maxLength: 3 }).map((segments) => segments.join('/'));
      return part.startsWith(':') ? anySegment : respell(part);
    };
    const targetUnder = (mount) =>
      fc
        .tuple(
          fc.constantFrom('', '', '', 'http://example.com', 'HTTPS://a:b@example.com:8/', 'http://users'),
          fc.constantFrom(...ROUTES).chain((route) => {
            const parts = `${mount}${route.split(' ').at(-1)}`.split('/').filter(Boolean);
            return fc.tuple(...parts.map(segmentFor));
          }),
          fc.constantFrom('', '', '', '/', '/', '//', '\\'),
          fc.constantFrom('', '', '?', '?a=/b/../c', '#x', '#/a?b'),
        )
        .map(([origin, segments, end, query]) => `${origin}/${segments.join('/')}${end}${query}`);

    function addRoutes(router, reach, under = '') {
      for (const route of ROUTES) {
        const [path, method = 'all'] = route.split(' ').reverse();
        if (!path.startsWith(under)) continue;
        router[method.toLowerCase()](path.slice(under.length).replace('*', wildcard), reach(route));
      }
      return router;
    }

    const LAYOUTS = {
      'on the app': ['', (api, reach) => addRoutes(express().use(api), reach)],
      'in a router': ['/v1', (api, reach) => express().use('/v1', addRoutes(express.Router().use(api), reach))],
      'mounted beside a router': [
        '/v1',
        (api, reach) => express().use('/v1', api).use('/v1', addRoutes(express.Router(), reach)),
      ],
      'above nested routers': [
        '',
        (api, reach) =>
          express()
            .use(api)
            .use('/users', addRoutes(express.Router(), reach, '/users'))
            .use('/files', addRoutes(express.Router(), reach, '/files'))
            .use(addRoutes(express.Router(), reach)),
      ],
    };

    test.each(Object.keys(LAYOUTS))('%s, whatever reaches a handler was counted under its entry', async (layout) => {
      const [mount, build] = LAYOUTS[layout];
      const api = kit.middleware({ routes: { ...entries(ROUTES), [EXEMPT]: false } });
      const reached = [];
      const app = build(api, (route) => (req, res) => {
        reached.push({ route, url: req.originalUrl, counted: req.rateLimit.rules.map(({ name }) => name) });
        res.end();
      });
      const failures = [];
      app.use((error, _req, res, _next) => {
        if (!(error instanceof URIError)) failures.push(error);
        res.end();
      });
      const server = createServer(app).listen(0, '127.0.0.1');
      await once(server, 'listening');
      const agent = new Agent({ keepAlive: true });
      const requests = fc.tuple(fc.constantFrom('GET', 'HEAD', 'POST'), targetUnder(mount));
      const numRuns = Number(process.env.ROUTE_RUNS ?? 500);
      for (const [method, path] of fc.sample(requests, { seed: SEED, numRuns, unbiased: true })) {
        const outgoing = request({ host: '127.0.0.1', port: server.address().port, method, path, agent }).end();
        await once((await once(outgoing, 'response'))[0].resume(), 'end');
      }
      agent.destroy();
      server.close();

      expect(failures).toEqual([]);
      // An Express 4 router gives its own mount path to its `/*`. That path is `/files`, and has its own entry.
      const judged = reached.filter(({ route, url }) => !(route === '/files/*' && /\/files([?#]|$)/i.test(url)));
      expect(judged.filter(({ route, counted }) => route !== EXEMPT && !counted.includes(route))).toEqual([]);
      const plain = judged.filter(({ url }) => /^(\/[\w-]+(\.txt)?)+(\?|$)/i.test(url));
      expect(plain.filter(({ route, counted }) => counted.length !== (route === EXEMPT ? 0 : 1))).toEqual([]);
      expect(new Set(reached.map(({ route }) => route))).toEqual(new Set(ROUTES));
    });
  });
});
