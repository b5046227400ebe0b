import cors from 'cors';
import { parseDictionary, parseList } from 'structured-headers';
import { clientFor } from '../support/app';
import { useLimiters } from '../support/stores';

const kit = useLimiters();
const items = (field) => parseList(field).map(([name, parameters]) => [name, Object.fromEntries(parameters)]);
const clientWith = (...options) => clientFor(...options.map((each) => kit.middleware(each)));

describe.each([
  ['a token bucket', { algorithm: 'token-bucket', limit: 10, burst: 50 }],
  ['a leaky bucket', { algorithm: 'leaky-bucket', limit: 10, window: '10ms', burst: 50 }],
  ['a bucket whose limit is a function', { algorithm: 'token-bucket', limit: () => 10, burst: 50 }],
  ['a bucket among rules', { rules: [{ algorithm: 'token-bucket', limit: 10, burst: 50 }, { limit: 99 }] }],
])('%s with a burst over its limit', (_name, options) => {
  test('shows the burst as its limit', async () => {
    const { headers } = await (await clientWith({ ...options, headers: ['draft-6', 'draft-7', 'legacy'] })).get('/');
    expect(headers).toMatchObject({ 'ratelimit-limit': '50', 'ratelimit-remaining': '49' });
    expect(headers).toMatchObject({ 'x-ratelimit-limit': '50', 'x-ratelimit-remaining': '49' });
    expect(parseDictionary(headers.ratelimit).get('limit')[0]).toBe(50);
    expect(items(headers['ratelimit-policy'])[0][0]).toBe(50);
  });

  test('has no more remaining than its quota in draft-8', async () => {
    const { headers } = await (await clientWith({ ...options, headers: 'draft-8' })).get('/');
    expect([items(headers.ratelimit)[0][1].r, items(headers['ratelimit-policy'])[0][1].q]).toEqual([49, 50]);
  });
});

test("a bucket's policy keeps its rate: 50 take 300 s at 10 a minute", async () => {
  const client = await clientWith({ algorithm: 'token-bucket', limit: 10, burst: 50 });
  await client.get('/').expect('RateLimit-Policy', '50;w=300');
});

test.each(['draft-6', 'draft-8'])('a bucket with a burst and a limit of 0 has a real window in %s', async (headers) => {
  const client = await clientWith({ algorithm: 'token-bucket', limit: () => 0, burst: 50, headers });
  await client
    .get('/')
    .expect(429)
    .expect('RateLimit-Policy', /;w=60$/);
});

describe.each(['draft-6', 'draft-7'])('RateLimit-Policy in %s', (headers) => {
  const policyOf = async (options, ...earlier) =>
    (await (await clientWith(...earlier, { ...options, headers })).get('/')).headers['ratelimit-policy'];

  test('leaves out concurrency, which has no window', async () => {
    expect(await policyOf({ rules: [{ concurrency: 2 }, { limit: 100 }] })).toBe('100;w=60');
  });

  test('is not sent empty', async () => {
    expect(await policyOf({ concurrency: 2 })).toBeUndefined();
  });

  test('names a quota once, with the window of the rule that the other fields show', async () => {
    const rules = [
      { name: 'second', limit: 10, window: '1s' },
      { name: 'hour', limit: 10, window: '1h' },
      { name: 'day', limit: 500, window: '1d' },
    ];
    const client = await clientWith({ rules, headers });
    await client.get('/');
    kit.clock.advance(1000);
    await client.get('/').expect('RateLimit-Policy', '10;w=3600, 500;w=86400');
  });

  test('has a whole window over zero for every kind of rule', async () => {
    const rules = [
      { limit: 1, window: '100ms' },
      { limit: 2, calendar: 'day' },
      { limit: 3, calendar: 'month' },
    ];
    expect(await policyOf({ rules })).toMatch(/^1;w=1, 2;w=86400, 3;w=[1-9]\d+$/);
  });
});

describe("draft-8's t is the time until more quota", () => {
  test.each([
    ['token-bucket', 6],
    ['sliding-log', 60],
    ['fixed-window', 60],
  ])('for the request that empties a %s', async (algorithm, t) => {
    const client = await clientWith({ name: 'api', algorithm, limit: 10, cost: 10, headers: 'draft-8' });
    await client.get('/').expect(200).expect('RateLimit', `"api";r=0;t=${t}`);
  });

  test('for a log whose oldest entry leaves first', async () => {
    const client = await clientWith({ name: 'api', algorithm: 'sliding-log', limit: 2, headers: 'draft-8' });
    await client.get('/');
    kit.clock.advance(40_000);
    await client.get('/').expect(200).expect('RateLimit', '"api";r=0;t=20');
  });

  test('for an empty bucket that is not the tightest rule, and Retry-After is never earlier', async () => {
    const rules = [
      { name: 'bucket', algorithm: 'token-bucket', limit: 2, window: '1m' },
      { name: 'hour', limit: 2, window: '1h' },
    ];
    const client = await clientWith({ rules, headers: 'draft-8' });
    await client.get('/');
    await client.get('/').expect(200).expect('RateLimit', '"bucket";r=0;t=30, "hour";r=0;t=3600');
    await client.get('/').expect('Retry-After', '3600').expect('RateLimit', '"bucket";r=0;t=30, "hour";r=0;t=3600');
  });

  test('during a lockout', async () => {
    const client = await clientWith({ name: 'api', limit: 1, window: '1d', lockout: '1h', headers: 'draft-8' });
    await client.get('/');
    await client.get('/').expect('Retry-After', '3600').expect('RateLimit', '"api";r=0;t=3600');
  });
});

describe('Access-Control-Expose-Headers', () => {
  const fromOrigin = (client) => client.get('/').set('Origin', 'https://app.example');
  const exposed = ({ headers }) => headers['access-control-expose-headers']?.toLowerCase().split(/\s*,\s*/) ?? [];
  const ours = ({ headers }) => Object.keys(headers).filter((name) => /ratelimit|retry-after/.test(name));

  test.each([[undefined], ['draft-7'], ['draft-8'], ['legacy'], [['draft-6', 'legacy']], [false]])(
    'lists every header of ours under headers: %j',
    async (headers) => {
      const client = await clientFor(cors(), kit.middleware({ limit: 1, headers }));
      const [admitted, refused] = [await fromOrigin(client), await fromOrigin(client)];
      expect(exposed(admitted)).toEqual(expect.arrayContaining(ours(admitted)));
      expect(exposed(refused)).toEqual(expect.arrayContaining(['retry-after', ...ours(refused)]));
      expect(refused.headers['access-control-allow-origin']).toBe('*');
    },
  );

  test("keeps the app's own, and lists nothing twice under stacked limiters", async () => {
    const limiters = [{ limit: 9 }, { limit: 5, headers: ['draft-6', 'legacy'] }].map((each) => kit.middleware(each));
    const client = await clientFor(cors({ exposedHeaders: ['X-Total', 'ratelimit-limit'] }), ...limiters);
    const response = await fromOrigin(client);
    expect(exposed(response)).toEqual(expect.arrayContaining(['x-total', ...ours(response)]));
    expect(exposed(response)).toEqual([...new Set(exposed(response))]);
  });

  test('keeps a list that the app set as an array', async () => {
    const setList = (_req, res, next) => {
      res.setHeader('Access-Control-Expose-Headers', ['X-A', 'X-B']);
      next();
    };
    const response = await fromOrigin(await clientFor(setList, kit.middleware()));
    expect(exposed(response)).toEqual(expect.arrayContaining(['x-a', 'x-b', 'ratelimit-limit']));
  });

  test('is not sent without an Origin, nor by a shadow limiter', async () => {
    expect(exposed(await (await clientWith({})).get('/'))).toEqual([]);
    expect(exposed(await fromOrigin(await clientWith({ shadow: true })))).toEqual([]);
  });
});
