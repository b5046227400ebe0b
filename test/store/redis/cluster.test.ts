import slotOf from 'cluster-key-slot';
import { TAGS } from '../../../src/store/redis/keys';
import { DOCUMENTED_CLUSTER_COMMANDS, DOCUMENTED_COMMANDS } from '../../support/acl';
import { freePort } from '../../support/ports';
import { CLIENTS, DURABLE, IOREDIS, LIBRARIES, OUTAGES, recovered, scenario } from '../../support/rig';
import { admitted } from '../../support/stores';
import { until } from '../../support/until';

const RULE = { limit: 10, window: '1h' };
const KEYS = Array.from({ length: 60 }, (_, index) => `client-${index}`);
const each = (run) => Promise.all(KEYS.map(run));
const SLOTS = TAGS.map((tag) => slotOf(tag));

async function keysOn({ admin }) {
  const stored = await admin.keys('weir:test:*');
  return KEYS.filter((key) => stored.some((name) => name.endsWith(key)));
}

async function remainders(limiter) {
  await until(() => !limiter.degraded, 20_000);
  return new Set((await each((key) => limiter.peek(key))).map(({ remaining, degraded }) => degraded || remaining));
}

describe.each(Object.entries(OUTAGES))('while a shard is %s', (_, outage) => {
  scenario(
    'the others stay exact, and it is told afterwards',
    async (rig) => {
      const cluster = await rig.startCluster(DURABLE);
      const [limiter, witness] = [rig.limiter(RULE), rig.witness({ ...RULE, redis: cluster.client() })];
      await each((key) => limiter.consume(key));
      const lost = await keysOn(cluster.nodes[1]);
      const kept = KEYS.filter((key) => !lost.includes(key));
      expect(Math.min(lost.length, kept.length)).toBeGreaterThan(5);
      await Promise.all(kept.map((key) => witness.consume(key, 4)));

      await outage.begin(cluster.nodes[1]);
      for (const remaining of [4, 3]) {
        const expected = KEYS.map((key) =>
          lost.includes(key) ? { degraded: true, remaining: remaining + 4 } : { degraded: false, remaining },
        );
        expect(await each((key) => limiter.consume(key))).toMatchObject(expected);
      }
      await Promise.all(lost.map((key) => limiter.consume(key, 4)));
      await outage.end(cluster.nodes[1]);
      expect(await remainders(limiter)).toEqual(new Set([3]));
      expect(rig.warnings).toHaveLength(2);
    },
    CLIENTS,
  );
});

scenario(
  "a frozen shard's replica is found once it has taken over",
  async (rig) => {
    const cluster = await rig.startCluster();
    const [primary] = cluster.nodes;
    const busPort = await freePort();
    const replica = await rig.startServer([
      '--cluster-enabled',
      'yes',
      '--cluster-port',
      `${busPort}`,
      '--cluster-require-full-coverage',
      'no',
    ]);
    await primary.admin.config('SET', 'repl-diskless-sync-delay', '0');
    for (const { admin } of cluster.nodes) await admin.call('CLUSTER', 'MEET', '127.0.0.1', replica.port, busPort);
    const primaryId = await primary.admin.cluster('MYID');
    await until(() => replica.admin.cluster('REPLICATE', primaryId).catch(() => false));
    for (const { admin } of [replica, ...cluster.nodes]) {
      await until(async () => (await admin.cluster('INFO')).includes('slots_assigned:16384'));
      await until(async () => (await admin.cluster('NODES')).includes('slave'));
    }
    const limiter = rig.limiter(RULE);
    await each((key) => limiter.consume(key));
    const copied = (await keysOn(primary)).length;
    await until(async () => (await keysOn(replica).catch(() => [])).length === copied);

    primary.freeze();
    await each((key) => limiter.consume(key));
    await replica.admin.cluster('FAILOVER', 'TAKEOVER');
    expect(await remainders(limiter)).toEqual(new Set([8]));
  },
  CLIENTS,
);

scenario(
  'slots that move under load lose no count and double none',
  async (rig) => {
    const cluster = await rig.startCluster();
    const rules = [
      { limit: 1e6, window: '1h' },
      { limit: 1e6, window: '1h', algorithm: 'sliding-log' },
    ];
    const limiter = rig.limiter({ rules });
    let rounds = 0;
    let isMoving = true;
    const load = async () => {
      for (; isMoving; rounds++) await each((key) => limiter.consume(key));
    };
    const move = async () => {
      for (const slot of SLOTS.filter((_, index) => index % 3 === 0)) await (await cluster.beginMove(slot)).finish();
    };
    await Promise.all([load(), load(), move().finally(() => (isMoving = false))]);
    await until(() => !limiter.degraded);
    const counts = (await each((key) => limiter.peek(key))).flatMap((decision) => decision.rules);
    expect(new Set(counts.map(({ remaining }) => 1e6 - remaining))).toEqual(new Set([rounds]));
  },
  CLIENTS,
);

scenario(
  'slots held half moved stay exact, with no outage, under the documented ACL',
  async (rig) => {
    const cluster = await rig.startCluster();
    // The slots stay half moved, so a call that waited for them would still time out.
    const options = { rules: [RULE, { limit: 20, window: '2h' }], timeout: '5s' };
    const commands = `${DOCUMENTED_COMMANDS} +info ${DOCUMENTED_CLUSTER_COMMANDS}`.split(' ');
    for (const { admin } of cluster.nodes)
      await admin.call('ACL', 'SETUSER', 'app', 'on', '>secret', '~weir:*', ...commands);
    const login = { redisOptions: { username: 'app', password: 'secret' } };
    const connect = () => rig.limiter({ ...options, redis: cluster.client(login, LIBRARIES[rig.connection].Cluster) });
    const first = connect();
    await each((key) => first.consume(key));
    const moves = [];
    for (const slot of SLOTS.slice(8, 14)) moves.push(await cluster.beginMove(slot));
    for (const { moveKeys } of moves) await moveKeys(2);
    const newcomer = connect();
    for (const [limiter, asked, expected] of [
      [first, 3, 3],
      [newcomer, 8, 6],
    ]) {
      expect(new Set(await each((key) => admitted(limiter, key, asked)))).toEqual(new Set([expected]));
    }
    for (const { finish } of moves) await finish();
    for (const decision of await each((key) => first.peek(key))) {
      expect(decision.rules).toMatchObject([{ remaining: 0 }, { remaining: 10 }]);
    }
    expect(rig.warnings).toEqual([]);
  },
  CLIENTS,
);

scenario(
  'keyPrefix, auto-pipelining and stringNumbers change nothing on a Cluster',
  async (rig) => {
    const cluster = await rig.startCluster();
    const variants = [
      { keyPrefix: 'app:' },
      { redisOptions: { keyPrefix: 'app:' } },
      { keyPrefix: '{app}:' },
      { enableAutoPipelining: true, lazyConnect: true },
      { redisOptions: { stringNumbers: true } },
    ];
    for (const options of variants) {
      const stored = async () => (await Promise.all(cluster.nodes.map(({ admin }) => admin.keys('*:test:1*')))).flat();
      const limiter = rig.limiter({ ...RULE, redis: cluster.client(options, LIBRARIES[rig.connection].Cluster) });
      expect(new Set(await each((key) => admitted(limiter, key, 12)))).toEqual(new Set([10]));
      const start = `${options.keyPrefix ?? options.redisOptions?.keyPrefix ?? ''}weir:test:`;
      expect((await stored()).map((key) => key.slice(0, start.length))).toEqual(KEYS.map(() => start));
      await limiter.resetAll();
      expect(await stored()).toEqual([]);
    }
    expect(rig.warnings).toEqual([]);
  },
  IOREDIS,
);

scenario(
  'a slot that no node holds is an outage, even where the client throws at it',
  async (rig) => {
    const cluster = await rig.startCluster([], { enableAutoPipelining: true, lazyConnect: true });
    const orphans = SLOTS.slice(0, 8);
    for (const { admin } of cluster.nodes) await admin.call('CLUSTER', 'DELSLOTS', ...orphans).catch(() => {});
    const limiter = rig.limiter(RULE);
    const decisions = await each((key) => limiter.consume(key));
    expect(new Set(decisions.map(({ degraded }) => degraded))).toEqual(new Set([true, false]));
    await cluster.nodes[0].admin.call('CLUSTER', 'ADDSLOTS', ...orphans);
    expect(await remainders(limiter)).toEqual(new Set([9]));
  },
  CLIENTS,
);

scenario('a lone server that enforces slots is exact, for rules with different keys too', async (rig) => {
  await rig.start(['--cluster-enabled', 'yes', '--cluster-port', `${await freePort()}`]);
  const { admin } = rig.server;
  await admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
  await until(async () => (await admin.cluster('INFO')).includes('cluster_state:ok'));
  const limiter = rig.limiter({ rules: [RULE, { limit: 1000, window: '1h', key: () => 'everyone' }] });
  expect(new Set(await each((key) => admitted(limiter, key, 12)))).toEqual(new Set([10]));
  expect(await admin.info('errorstats')).toContain('CROSSSLOT');
  expect((await recovered(limiter, 'other')).rules[1].remaining).toBe(400);
  await limiter.resetAll();
  expect(await admin.keys('weir:test:1*')).toEqual([]);
  expect(rig.warnings).toEqual([]);
});
