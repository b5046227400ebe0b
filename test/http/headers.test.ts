import { parseDictionary, parseList } from 'structured-headers';
import { clientFor } from '../support/app';
import { START, useLimiters } from '../support/stores';

const kit = useLimiters();

async function headersOf(...options) {
  const client = await clientFor(...options.map((each) => kit.middleware(each)));
  const { headers } = await client.get('/');
  return Object.fromEntries(Object.entries(headers).filter(([name]) => /ratelimit|retry/.test(name)));
}

const items = (field) => parseList(field).map(([name, parameters]) => [name, Object.fromEntries(parameters)]);

test.each([
  [
    undefined,
    { 'ratelimit-limit': '100', 'ratelimit-remaining': '99', 'ratelimit-reset': '60', 'ratelimit-policy': '100;w=60' },
  ],
  ['draft-7', { ratelimit: 'limit=100, remaining=99, reset=60', 'ratelimit-policy': '100;w=60' }],
  ['draft-8', { ratelimit: '"burst";r=99;t=60', 'ratelimit-policy': '"burst";q=100;w=60' }],
  [
    'legacy',
    { 'x-ratelimit-limit': '100', 'x-ratelimit-remaining': '99', 'x-ratelimit-reset': `${START / 1000 + 60}` },
  ],
  [false, {}],
])('headers: %j', async (headers, expected) => {
  expect(await headersOf({ name: 'burst', limit: 100, headers })).toEqual(expected);
});

test('compatible styles go together', async () => {
  const headers = await headersOf({ headers: ['Draft-6', 'draft-7', 'legacy'] });
  expect(Object.keys(headers)).toHaveLength(8);
  expect(parseDictionary(headers.ratelimit).get('remaining')[0]).toBe(19);
});

test('draft-8 has an item for each enforced rule, whatever its name holds', async () => {
  const rules = [
    { name: 'a "b", \\c;d', limit: 5, window: 0.5 },
    { name: 'trial', limit: 1, shadow: true },
    { name: 'búsqueda', concurrency: 2 },
  ];
  const headers = await headersOf({ rules, headers: 'draft-8' });
  expect(items(headers.ratelimit)).toEqual([
    ['a "b", \\c;d', { r: 4, t: 1 }],
    ['b%c3%basqueda', { r: 1, t: 1 }],
  ]);
  expect(items(headers['ratelimit-policy'])).toEqual([
    ['a "b", \\c;d', { q: 5, w: 1 }],
    ['b%c3%basqueda', { q: 2, qu: 'concurrent-requests' }],
  ]);
});

describe('stacked limiters', () => {
  test.each([
    [2, 20],
    [20, 2],
  ])('of %i and %i show the one with least left', async (...limits) => {
    const headers = await headersOf(...limits.map((limit) => ({ limit, headers: ['draft-6', 'draft-7', 'legacy'] })));
    expect(headers).toMatchObject({
      'ratelimit-limit': '2',
      'ratelimit-remaining': '1',
      'ratelimit-policy': '2;w=60',
      ratelimit: 'limit=2, remaining=1, reset=60',
      'x-ratelimit-remaining': '1',
    });
  });

  test('are all listed in draft-8', async () => {
    const headers = await headersOf({ limit: 2, headers: 'draft-8' }, { limit: 20, headers: 'draft-8' });
    expect(headers.ratelimit).toBe('"2-per-1m";r=1;t=60, "20-per-1m";r=19;t=60');
  });

  test('are not outranked by one that shows nothing', async () => {
    const headers = await headersOf({ limit: 2, headers: false }, { limit: 2, shadow: true }, { limit: 20 });
    expect(headers['ratelimit-limit']).toBe('20');
  });

  test('show the one that refuses', async () => {
    expect(await headersOf({ limit: 1 }, { limit: 3, cost: 5 })).toMatchObject({ 'ratelimit-limit': '3' });
  });
});

test('a limit of 0 gives no Retry-After, and only whole numbers', async () => {
  expect(await headersOf({ limit: 0, algorithm: 'leaky-bucket' })).toEqual({
    'ratelimit-limit': '0',
    'ratelimit-remaining': '0',
    'ratelimit-reset': '0',
    'ratelimit-policy': '0;w=60',
  });
});

test('the policy follows a limit that changes', async () => {
  const client = await clientFor(kit.middleware({ limit: (req) => req.query.limit }));
  for (const limit of [5, 7])
    expect((await client.get(`/?limit=${limit}`)).headers['ratelimit-policy']).toBe(`${limit};w=60`);
});
