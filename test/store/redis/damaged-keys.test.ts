import fc from 'fast-check';
import { inTurn, scenario } from '../../support/rig';
import { ALGORITHMS, admitted } from '../../support/stores';
import { until } from '../../support/until';

const replaceWith = (write) => (admin, key) => write(admin.multi().del(key), key).exec();
const RUINS = {
  'a hash': replaceWith((redis, key) => redis.hset(key, 'field', 'value')),
  'a list': replaceWith((redis, key) => redis.rpush(key, 'item')),
  'empty text': (admin, key) => admin.set(key, ''),
  'a number': (admin, key) => admin.set(key, '99999'),
  'text as long as a state': (admin, key) => admin.set(key, 'twelve bytes'),
  'text as long as a wide state': (admin, key) => admin.set(key, 'x'.repeat(24)),
  'long text': (admin, key) => admin.set(key, 'garbage '.repeat(500)),
  'set bits': (admin, key) => admin.set(key, Buffer.alloc(38, 0xff)),
  'clear bits': (admin, key) => admin.set(key, Buffer.alloc(38)),
};

const RULES = [
  ...ALGORITHMS.map((algorithm) => ({
    algorithm,
    limit: 5,
    window: '1000d',
    burst: /bucket/.test(algorithm) ? 5 : undefined,
  })),
  { limit: 5, calendar: 'month' },
];

scenario('a key that lost its expiry keeps its count, and has one again after the next request', async (rig) => {
  await rig.start();
  const { admin } = rig.server;
  for (const [index, rule] of RULES.entries()) {
    for (const used of [2, 5]) {
      const client = `client-${index}-${used}`;
      const limiter = rig.limiter(rule);
      await admitted(limiter, client, used);
      const [key] = await admin.keys(`*${client}`);
      await admin.persist(key);
      expect(await limiter.consume(client)).toMatchObject({ allowed: used < 5, remaining: Math.max(0, 4 - used) });
      expect(await admin.pttl(key)).toBeGreaterThan(0);
    }
  }
});

scenario('a ruined key or receipt is mended by a request that travels alone', async (rig) => {
  await rig.start();
  const { admin } = rig.server;
  const limiter = rig.limiter({ limit: 5, window: '1000d' });
  for (const [damage, ruin] of Object.entries(RUINS)) {
    const remaining = async (count) => (await inTurn(limiter, damage, count)).map((decision) => decision.remaining);
    await remaining(2);
    const [key] = await admin.keys(`*}${damage}`);
    await ruin(admin, key);
    expect({ damage, left: await remaining(2) }).toEqual({ damage, left: [4, 3] });
    for (const receipt of await admin.keys('weir:receipt:*')) await ruin(admin, receipt);
    expect({ damage, left: await remaining(2) }).toEqual({ damage, left: [2, 1] });
    expect(await admin.pttl(key)).toBeGreaterThan(0);
  }
  expect(rig.warnings).toEqual([]);
});

scenario('a ruined key starts afresh, and harms no other in its batch', async (rig) => {
  await rig.start();
  const { admin } = rig.server;
  for (const [index, rule] of [...RULES, { concurrency: 5 }].entries()) {
    const limiter = rig.limiter({ ...rule, name: `rule${index}` });
    for (const [damage, ruin] of Object.entries(RUINS)) {
      // New clients each time: after a reset, the slots that are still held come back when they are renewed.
      const [victim, bystander] = [`victim of ${damage}`, `bystander of ${damage}`];
      await Promise.all([admitted(limiter, victim, 2), admitted(limiter, bystander, 2)]);
      const [key] = await admin.keys(`weir:rule${index}:*${victim}`);
      await ruin(admin, key);
      const counts = await Promise.all([admitted(limiter, victim, 9), admitted(limiter, bystander, 9)]);
      expect({ rule, damage, counts }).toEqual({ rule, damage, counts: [5, 3] });
      expect(await admin.pttl(key)).toBeGreaterThan(0);
    }
  }
  expect(rig.warnings).toEqual([]);
});

scenario(
  'no change to the bytes of a state makes the script fail',
  async (rig) => {
    await rig.start();
    const { admin } = rig.server;
    const limiters = [...RULES, { concurrency: 5 }].map((rule, index) =>
      rig.limiter({ ...rule, name: `rule${index}`, ban: { after: 2, for: '1m' }, timeout: '10s' }),
    );
    const patches = fc.array(fc.tuple(fc.nat(), fc.oneof(fc.nat(4), fc.nat(255))), { minLength: 1, maxLength: 6 });
    let round = 0;
    const survives = async (limiter, changes) => {
      const client = `victim-${round++}`;
      const [first] = await inTurn(limiter, client, 3);
      for (const key of await admin.keys(`*}${client}`)) {
        const bytes = await admin.getBuffer(key);
        for (const [position, byte] of changes) bytes[position % bytes.length] = byte;
        await admin.set(key, bytes, 'KEEPTTL');
      }
      const decisions = await inTurn(limiter, client, 4);
      await Promise.all([first.settle(0), first.release()]);
      expect(decisions.filter(({ degraded, remaining }) => degraded || !(remaining >= 0))).toEqual([]);
      expect(rig.warnings).toEqual([]);
    };
    await fc.assert(
      fc.asyncProperty(fc.nat(limiters.length - 1), patches, (index, changes) => survives(limiters[index], changes)),
      { numRuns: 200, endOnFailure: true },
    );
  },
  ['a URL'],
);

scenario('a ruined receipt loses no request and doubles none', async (rig) => {
  await rig.start();
  const { admin } = rig.server;
  const limiter = rig.limiter({ limit: 100, window: '1h' });
  let { remaining } = await limiter.consume('a');
  for (const ruin of Object.values(RUINS)) {
    const receipts = await admin.keys('weir:receipt:*');
    expect(receipts).not.toEqual([]);
    for (const key of receipts) await ruin(admin, key);
    expect(await limiter.consume('a')).toMatchObject({ remaining: --remaining, degraded: false });
  }
  expect(rig.warnings).toEqual([]);
});

scenario('ruined overrides stop no request, and the next override mends them', async (rig) => {
  await rig.start();
  const { admin } = rig.server;
  const rule = { limit: 100, window: '1h' };
  const ruins = [RUINS['a list'], RUINS['long text'], (_, key) => admin.hset(key, 'version', 'x', 'a', '{', 'b', '[]')];
  for (const [index, ruin] of ruins.entries()) {
    const [name, key] = [`n${index}`, `weir:n${index}:overrides`];
    await ruin(admin, key);
    const limiter = rig.limiter({ ...rule, name });
    expect((await inTurn(limiter, 'a', 2))[1]).toMatchObject({ remaining: 98, degraded: false });
    await rig.witness({ ...rule, name }).override({ limit: 7 });
    await until(async () => (await limiter.peek('a')).limit === 7);
    expect(await admin.ttl(key)).toBeGreaterThan(0);
  }
  expect(rig.warnings).toEqual([]);
});
