import express from 'express';
import { loginLimiter } from 'express-weir';
import { adminRouter } from 'express-weir/admin';
import { Cluster, Redis } from 'ioredis';
import { printableId } from '../../src/config';
import { serve, statuses } from '../support/app';
import { lambdaFor } from '../support/lambda';
import { onEveryStore } from '../support/stores';
import { rowsOf } from '../support/usage';

const DAY = 86_400_000;
const [ANN, BOB] = ['ann@example.com', 'bob@example.com'];
const [HOME, WORK] = ['192.0.2.1', '192.0.2.2'];

/** Every key under a prefix and all that it holds, as text, from every server. */
async function everything(store, prefix) {
  const { url, clusterPorts } = JSON.parse(process.env.SHARED_SERVERS);
  const redis = store === 'cluster' ? new Cluster([{ host: '127.0.0.1', port: clusterPorts[0] }]) : new Redis(url);
  await redis.ping();
  const nodes = store === 'cluster' ? redis.nodes('master') : [redis];
  const keys = (await Promise.all(nodes.map((node) => node.keys(`${prefix}:*`)))).flat();
  const readers = {
    string: (key) => redis.get(key),
    hash: (key) => redis.hgetall(key),
    zset: (key) => redis.zrange(key, '0', '-1'),
  };
  const texts = await Promise.all(
    keys.map(async (key) => `${key} ${JSON.stringify(await readers[await redis.type(key)](key))}`),
  );
  redis.disconnect();
  return texts;
}

onEveryStore((kit, store) => {
  /** The stored texts that have `text` in them. In memory, those of the states, the notes and the dashboard. */
  async function naming(text, limiter, status) {
    const shown = JSON.stringify([await status(), await limiter.bans()]);
    const records = limiter.storage.records();
    const texts = [shown, JSON.stringify([...records.ownNotes.byClient.entries()])];
    for await (const names of records.states()) texts.push(...names.map((name) => JSON.stringify(name)));
    await limiter.storage.flush();
    if (store !== 'memory') texts.push(...(await everything(store, kit.prefix)));
    // A scan may give a key twice.
    return [...new Set(texts)].filter((each) => each.includes(text));
  }

  async function dashboardOf(...limiters) {
    const http = await serve(express().use(adminRouter({ limiters, authorize: () => true })));
    return async () => (await http.get(`/api/limiters/${limiters[0].limiter.name}`).expect(200)).body;
  }

  describe.each([[ANN], ['Zoë Müller']])('an API with every feature, and its customer %s', (ann) => {
    async function start() {
      const removed = kit.limiter({ name: 'api', rules: [{ name: 'old', limit: 5, calendar: 'year', soft: true }] });
      const front = kit.middleware({ name: 'front', limit: 1000 });
      const api = kit.middleware({
        name: 'api',
        key: (req) => req.query.user,
        ban: { after: 2, for: '1h' },
        rules: (req) => [
          { name: 'daily', limit: 2, calendar: 'day', soft: true, alerts: [0.5] },
          { name: 'log', limit: 3, window: '1h', algorithm: 'sliding-log', lockout: '5m' },
          { name: 'pair', limit: 3, window: '1d', key: [() => 'x', () => req.query.user === ANN && ANN] },
          { name: 'team', limit: 1000, window: '1d', key: () => 'blue' },
        ],
      });
      api.limiter.on('threshold', () => {});
      const status = await dashboardOf(api, front);
      const send = lambdaFor(front, api);
      for (const user of [ann, BOB]) await removed.consume(user);
      for (let day = 0; day < 4; day++) {
        kit.clock.advance(DAY);
        for (const user of [ann, BOB]) await statuses(day < 3 ? 1 : 7, () => send({ query: { user } }));
      }
      for (const key of [ann, BOB]) {
        await api.limiter.override({ key, rule: 'log', limit: 9 });
        await api.limiter.ban(key, '30d', { rule: 'log' });
      }
      await status();
      return { limiter: api.limiter, status, send };
    }

    test('forget leaves no key or value that names the customer, and all of the others', async () => {
      const { limiter, status, send } = await start();
      const ids = [ann, printableId(ann)];
      const bobs = async () => [
        await rowsOf(limiter, { ended: true, key: BOB }),
        await limiter.peek(BOB),
        (await naming(BOB, limiter, status)).length,
      ];
      const before = await bobs();
      expect((await naming(ids[1], limiter, status)).length).toBeGreaterThan(store === 'memory' ? 0 : 8);
      await limiter.forget(ann);
      for (const id of ids) expect(await naming(id, limiter, status)).toEqual([]);
      expect(await bobs()).toEqual(before);
      kit.clock.advance(DAY);
      expect((await send({ query: { user: ann } })).body.rules.slice(0, 2)).toMatchObject([
        { used: 1 },
        { used: 1, limit: 3 },
      ]);
    });

    test("an organisation goes from its members' notes and refusals too", async () => {
      const { limiter, status } = await start();
      await limiter.forget('blue');
      expect(await naming('blue', limiter, status)).toEqual([]);
      expect((await limiter.peek(BOB)).allowed).toBe(false);
    });
  });

  test.each([
    [' Ann@Example.com', ANN],
    [HOME, HOME],
  ])('a login limiter forgets %j, though its last login was weeks ago', async (key, text) => {
    const logins = kit.middleware({ name: 'login', username: (req) => req.query.name, lockout: '1h' }, loginLimiter);
    const status = await dashboardOf(logins);
    const send = lambdaFor(logins, (req, res) => res.sendStatus(Number(req.query.status)));
    const attempt = (name, address, answer) => send({ method: 'POST', address, query: { name, status: answer } });
    for (const address of [HOME, WORK]) await attempt(ANN, address, 200);
    await logins.limiter.storage.flush();
    // The notes of those addresses have expired by then, which they do by Redis' clock.
    await logins.limiter.storage
      .records()
      .forget({ ownsNotes: () => true, isInNote: () => false, is: () => false, isInRow: () => false });
    kit.clock.advance(20 * DAY);
    await statuses(7, () => attempt(ANN, HOME, 401));
    await statuses(7, () => attempt(BOB, WORK, 401));
    await status();
    await logins.limiter.forget(key);
    expect(await naming(text, logins.limiter, status)).toEqual([]);
    expect([(await attempt(ANN, HOME, 401)).status, (await attempt(BOB, WORK, 401)).status]).toEqual([401, 429]);
  });

  test('a refund of an earlier request does not come off what is used afterwards', async () => {
    const limiter = kit.limiter({ limit: 10, algorithm: 'token-bucket' });
    const early = await limiter.consume(ANN, 5);
    await limiter.forget(ANN);
    await limiter.consume(ANN, 3);
    await early.settle(0);
    expect((await limiter.peek(ANN)).used).toBe(3);
  });

  test('a key that names nobody is refused', () =>
    expect(kit.limiter().forget('')).rejects.toMatchObject({ code: 'WEIR_INVALID_ARGUMENT' }));
});
