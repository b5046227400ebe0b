import { clientFor } from '../../support/app';
import { ALGORITHMS, START, useLimiters, useRedis } from '../../support/stores';

const server = useRedis();
const kit = useLimiters(() => ({ redis: server.url, timeout: '10s', prefix: 'weir' }));

beforeEach(() => server.admin.flushall());

const stateKeys = () => server.admin.keys('weir:*:1?????{*');

// What version 1 stores. A release must go on reading these, so add rows here and never change one.
describe('format version 1', () => {
  const ADDRESS = '192.0.2.1';
  const ROWS = [
    [{ limit: 10 }, 3, 'weir:api:1OULEt{25}192.0.2.1', '01b8f9abdc00000004000000', 6],
    [
      { limit: 1000000000, window: '30d' },
      20000000,
      'weir:api:1JSzET{25}192.0.2.1',
      '11b8f9abdc00000001312d01',
      979999999,
    ],
    [
      { limit: 10, window: 1, algorithm: 'sliding-window' },
      3,
      'weir:api:1pNMJv{25}192.0.2.1',
      '01b8f9abdfe8000001000003',
      6,
    ],
    [
      { limit: 10, algorithm: 'sliding-log' },
      3,
      'weir:api:1onspG{25}192.0.2.1',
      '01b8f9abdfe9000000000004000000000000000400000000000001b8f9abdc0000000000000301b8f9abdfe9000000000001',
      6,
    ],
    [{ limit: 10, algorithm: 'token-bucket' }, 3, 'weir:api:1VPltE{25}192.0.2.1', '01b8f9abdfe900000300c346', 6],
    [
      { limit: 10, window: '1d', algorithm: 'token-bucket' },
      3,
      'weir:api:1Cqz4N{25}192.0.2.1',
      '09b8f9abdfe90003052634e6',
      6,
    ],
    [{ limit: 100, algorithm: 'leaky-bucket' }, 3, 'weir:api:1KmazS{25}192.0.2.1', '01b8f9abdfe9000002004dbc', 6],
    [
      { limit: 10, calendar: 'month', timeZone: 'Europe/Paris' },
      3,
      'weir:api:1eDuqW{25}192.0.2.1',
      '01b8da8ec58000000428de80',
      6,
    ],
    [
      { concurrency: 3 },
      1,
      'weir:api:1Kgurz{25}192.0.2.1',
      '01b8f9abdfe9000000000002000000000000000400000000000001b8f9abdc0000000000000101b8f9abdfe9000000000001',
      1,
    ],
  ];

  test.each(ROWS)('%j', async (options, cost, key, hex, remaining) => {
    const limiter = kit.limiter({ name: 'api', ...options });
    await limiter.consume(ADDRESS, cost);
    kit.clock.advance(1001);
    await limiter.consume(ADDRESS, 1);
    expect(await stateKeys()).toEqual([key]);
    expect((await server.admin.getBuffer(key)).toString('hex')).toBe(hex);

    await server.admin.flushall();
    await server.admin.set(key, Buffer.from(hex, 'hex'), 'EX', 60);
    expect(await limiter.peek(ADDRESS)).toMatchObject({ remaining });
  });

  test('strikes and bans', async () => {
    const limiter = kit.limiter({ name: 'api', limit: 0, ban: { after: 1, for: '1h' } });
    await limiter.consume(ADDRESS);
    const [key] = await stateKeys();
    const value = await server.admin.getBuffer(key);
    expect([key, ...[0, 6, 12, 18].map((offset) => value.readUIntBE(offset, 6))]).toEqual([
      'weir:api:1v2n_6{25}192.0.2.1',
      START,
      0,
      1,
      START + 3_600_000,
    ]);
  });

  test('names and clients that are not plain are hashed, and credentials are nowhere', async () => {
    const key = ['auth', (req) => req.query.user];
    const client = await clientFor(
      kit.middleware({
        name: 'a name too long',
        methods: { GET: [{ key }, { key: () => 'é' }] },
        credentialsPerIp: false,
      }),
    );
    await client.get('/?user=ann').set('Authorization', 'Bearer hunter2');
    expect((await stateKeys()).sort()).toEqual([
      'weir:a_name_~Nxxs7:1HULF_{ca}~Y-PIB_k_ZpomJfN-5nNybD',
      'weir:a_name_~Nxxs7:1g6XOy{k4}[#Fm93EusRzk0iRaHP9VwjKO ann]',
    ]);
  });
});

test.each(ALGORITHMS)('a %s key expires when it no longer counts, by the clock of Redis', async (algorithm) => {
  const limiter = kit.limiter({ algorithm, limit: 1, window: '1h', clock: undefined });
  const { resetMs } = await limiter.consume('ann');
  const ttl = await server.admin.pttl((await stateKeys())[0]);
  expect(resetMs - ttl).toBeGreaterThanOrEqual(-1);
  expect(resetMs - ttl).toBeLessThan(30_000);
  for (const key of await server.admin.keys('*')) expect(await server.admin.pttl(key)).toBeGreaterThan(0);
});

test.each(ALGORITHMS.filter((name) => name !== 'sliding-log'))(
  'an IPv4 client takes at most 112 bytes under %s',
  async (algorithm) => {
    const limiter = kit.limiter({ name: 'a name too long to keep', algorithm, window: '1h' });
    for (const _ of [1, 2]) {
      await limiter.consume('255.255.255.255');
      kit.clock.advance(777);
    }
    expect(await server.admin.memory('USAGE', (await stateKeys())[0])).toBeLessThanOrEqual(112);
  },
);

test('so do clients that come once, by themselves or in a batch', async () => {
  const limiter = kit.limiter({ name: 'a name too long to keep', window: '1h' });
  const visit = (index) => limiter.consume(`255.255.255.${100 + index}`);
  for (let index = 0; index < 5; index++) await visit(index);
  await Promise.all([5, 6, 7, 8, 9].map(visit));
  for (let index = 10; index < 15; index++) await visit(index);
  const sizes = await Promise.all((await stateKeys()).map((key) => server.admin.memory('USAGE', key)));
  expect(sizes).toHaveLength(15);
  expect(Math.max(...sizes)).toBeLessThanOrEqual(112);
});

test('peek, a refusal and a cost of 0 store no state', async () => {
  const limiter = kit.limiter({ limit: 1 });
  await limiter.peek('ann');
  expect(await server.admin.dbsize()).toBe(0);
  await Promise.all([limiter.consume('ann', 0), limiter.consume('bob', 2)]);
  expect(await stateKeys()).toEqual([]);
});

test("a long log's old entries leave Redis", async () => {
  const limiter = kit.limiter({ algorithm: 'sliding-log', limit: 200, window: '200ms' });
  for (let i = 0; i < 2000; i++) {
    kit.clock.advance(1);
    expect((await limiter.consume('ann')).allowed).toBe(true);
  }
  expect(await server.admin.strlen((await stateKeys())[0])).toBeLessThan(2 * 200 * 12 + 50);
});
