// What is node-redis' own. `npm run test:node-redis` runs the other suites on it too.
import { setImmediate } from 'node:timers/promises';
import { createClient, createClientPool, RESP_TYPES } from 'redis';
import { clientFor } from '../../../src/store/redis/clients';
import { NODE_REDIS } from '../../support/node-redis';
import { DURABLE, inTurn, recovered, scenario } from '../../support/rig';
import { admitted, useLimiters } from '../../support/stores';
import { until } from '../../support/until';

const RULE = { limit: 10, window: '1h' };
const VERSIONS = Object.keys(NODE_REDIS);
const kit = useLimiters();

scenario(
  'counts are shared with ioredis, a lost reply charges once, and the client is left as it was',
  async (rig) => {
    const client = await rig.startBehindProxy();
    await until(() => client.isReady);
    const describeClient = () => ({
      options: { ...client.options },
      members: [client, client._self].map((each) => Object.keys(each).sort()),
      listeners: client.eventNames().map((name) => [name, client.listenerCount(name)]),
    });
    const before = describeClient();
    const [limiter, witness] = [rig.limiter(RULE), rig.witness(RULE)];
    await Promise.all([admitted(limiter, 'a', 2), admitted(witness, 'a', 3)]);
    rig.proxy.loseNext('reply');
    await inTurn(limiter, 'a', 2);
    await recovered(limiter);
    expect([rig.proxy.losses, (await witness.peek('a')).remaining]).toEqual([1, 3]);
    await limiter.close();
    expect(describeClient()).toEqual(before);
    expect(await client.echo('text')).toBe('text');
  },
  VERSIONS,
);

describe.each([
  [{ RESP: 2, disableOfflineQueue: true }, ['node-redis 6']],
  [{ RESP: 3, commandOptions: { typeMapping: { [RESP_TYPES.NUMBER]: String }, timeout: 100 } }, VERSIONS],
  [{ keyPrefix: 'app[1]:', clientSideCache: {} }, ['node-redis 6']],
])('a client with %j', (options, versions) => {
  scenario(
    'counts, outlasts a restart, and clears its keys',
    async (rig) => {
      await rig.start(DURABLE, options);
      const limiter = rig.limiter(RULE);
      expect(await admitted(limiter, 'a', 3)).toBe(3);
      await rig.server.kill();
      await inTurn(limiter, 'a', 2);
      await rig.server.start();
      expect((await recovered(limiter)).remaining).toBe(5);
      const prefixes = async () => (await rig.server.admin.keys('*}a')).map((key) => key.split('test:')[0]);
      expect(await prefixes()).toEqual([`${options.keyPrefix ?? ''}weir:`]);
      await limiter.resetAll();
      expect(await prefixes()).toEqual([]);
    },
    versions,
  );
});

scenario(
  'a Cluster with a keyPrefix counts on every node, and clears its keys',
  async (rig) => {
    const cluster = await rig.startCluster([], { keyPrefix: 'app:' });
    const limiter = rig.limiter({ ...RULE, timeout: '10s' });
    const counts = await Promise.all(Array.from({ length: 60 }, (_, n) => admitted(limiter, `client-${n}`, 12)));
    expect(new Set(counts)).toEqual(new Set([10]));
    const stored = () =>
      Promise.all(cluster.nodes.map(async ({ admin }) => (await admin.keys('app:weir:test:1*')).length > 0));
    expect(await stored()).toEqual([true, true, true]);
    await limiter.resetAll();
    expect(await stored()).toEqual([false, false, false]);
  },
  ['node-redis 6'],
);

scenario(
  'through a Sentinel, commands that leave together are not overtaken by later ones',
  async (rig) => {
    const { port } = await rig.startServer();
    const sentinel = await rig.startServer(['--sentinel'], `sentinel monitor main 127.0.0.1 ${port} 1\n`);
    const redis = rig.client({ sentinels: [{ host: '127.0.0.1', port: sentinel.port }], name: 'main' });
    const client = clientFor(redis);
    await client.connect();
    const count = () => client.send({ name: 'incr', keys: ['order'], args: [] });
    const together = [count(), count(), count()];
    await setImmediate();
    expect(await Promise.all([...together, count()])).toEqual([1, 2, 3, 4]);
  },
  VERSIONS,
);

scenario(
  'a client that is not connected is left so, with a warning that says why, and is used once it is',
  async (rig) => {
    const redis = createClient({ url: (await rig.startServer()).url });
    const limiter = rig.limiter({ ...RULE, redis });
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, degraded: true });
    expect(rig.warnings).toEqual([expect.stringContaining('call its connect()')]);
    await redis.connect();
    rig.defer(() => redis.destroy());
    expect((await recovered(limiter)).remaining).toBe(9);
  },
  ['node-redis 6'],
);

test.each([
  ['a pool', () => createClientPool()],
  ['a client in legacy mode', () => createClient().legacy()],
])('%s is an error', (_what, make) => {
  expect(() => kit.limiter({ redis: make() })).toThrow('(not a pool) of node-redis 5 or later');
});
