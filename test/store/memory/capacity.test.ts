import { admitted, useLimiters } from '../../support/stores';

const kit = useLimiters();

const keys = (stem, count) => Array.from({ length: count }, (_, index) => `${stem}${index}`);
const flood = (limiter, clients, cost = 1) => Promise.all(clients.map((client) => limiter.consume(client, cost)));

async function remembered(limiter, clients) {
  const decisions = await Promise.all(clients.map((client) => limiter.peek(client)));
  return decisions.filter(({ resetMs }) => resetMs > 0).length;
}

test.each([1, 100, 1500])('maxKeys: %i holds under a flood', async (maxKeys) => {
  const limiter = kit.limiter({ maxKeys });
  await flood(limiter, keys('new', 5000));
  expect(await remembered(limiter, keys('new', 5000))).toBe(maxKeys);
});

test('expired clients go first, wherever they stand', async () => {
  const limiter = kit.limiter({ limit: 1, window: 1, burst: 100, algorithm: 'token-bucket', maxKeys: 2000 });
  for (const [index, client] of keys('old', 2000).entries()) await limiter.consume(client, index % 2 ? 1 : 100);
  kit.clock.advance(1000);
  await flood(limiter, keys('new', 1000));
  expect([await remembered(limiter, keys('old', 2000)), await remembered(limiter, keys('new', 1000))]).toEqual([
    1000, 1000,
  ]);
});

test.each([
  ['are admitted', 1],
  ['are refused too', 2],
])('a flood of clients who %s does not free a refused client who keeps trying', async (_how, tries) => {
  const limiter = kit.limiter({ limit: 1, maxKeys: 200 });
  await admitted(limiter, 'ann', 2);
  for (let wave = 0; wave < 40; wave++) {
    for (const client of keys(`wave${wave}-`, tries === 1 ? 500 : 100)) await admitted(limiter, client, tries);
    expect(await limiter.consume('ann')).toMatchObject({ allowed: false });
  }
});

test('a ban outlasts a flood', async () => {
  const limiter = kit.limiter({ maxKeys: 100 });
  await limiter.ban('ann', '1h');
  await flood(limiter, keys('new', 5000));
  expect(await limiter.consume('ann')).toMatchObject({ outcome: 'banned' });
});

test("a row that is used again keeps nothing of its last client's", async () => {
  const limiter = kit.limiter({ limit: 5, algorithm: 'sliding-log', maxKeys: 1 });
  await limiter.consume('ann', 4);
  await limiter.ban('ann', '1h');
  await limiter.consume('bob');
  expect(await limiter.consume('bob')).toMatchObject({ allowed: true, remaining: 3 });
});

test('a client is not forgotten a millisecond early, however long its window', async () => {
  const limiter = kit.limiter({ limit: 1, window: '2592000001ms', maxKeys: 10_000 });
  await limiter.consume('ann');
  kit.clock.advance(2_592_000_000);
  await flood(limiter, keys('new', 2000));
  expect(await limiter.consume('ann')).toMatchObject({ allowed: false, retryAfterMs: 1 });
});
