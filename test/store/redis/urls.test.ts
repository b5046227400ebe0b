import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createSecureContext, createServer } from 'node:tls';
import { inspect } from 'node:util';
import { weir } from '../../cli/run';
import { RedisCluster } from '../../support/redis-cluster';
import { CLIENTS, scenario } from '../../support/rig';
import { runScript } from '../../support/script';
import { admitted } from '../../support/stores';
import { until } from '../../support/until';

const RULE = { limit: 10, window: '1h' };
const KEYS = Array.from({ length: 60 }, (_, index) => `client-${index}`);
const URL_ONLY = ['a URL'];
const everythingIn = (...values) => inspect(values, { depth: null, showHidden: true });

describe('one node of a Cluster', () => {
  const starting = RedisCluster.start();
  afterAll(async () => (await starting).stop());

  scenario(
    'leads to all of it, and four connections admit the limit between them',
    async (rig) => {
      const { nodes } = await starting;
      const urls = [...nodes.map(({ url }) => url), `${nodes[0].url}/0`];
      const limiters = urls.map((redis) => rig.limiter({ ...RULE, redis, timeout: '10s' }));
      for (const key of KEYS) {
        const counts = await Promise.all(limiters.map((limiter) => admitted(limiter, key, 10)));
        expect([key, counts.reduce((sum, count) => sum + count)]).toEqual([key, 10]);
      }
      for (const { admin } of nodes) expect(await admin.keys('weir:test:*client-*')).not.toEqual([]);
      await limiters[0].resetAll();
      for (const { admin } of nodes) expect(await admin.keys('weir:test:*client-*')).toEqual([]);
      expect(rig.warnings).toEqual([]);
    },
    URL_ONLY,
  );

  scenario(
    'lets a script exit without close(), and serves the command',
    async () => {
      const { nodes } = await starting;
      const result = await runScript(`
        const limiter = createLimiter({ name: 'script', limit: 10, window: '1h', redis: '${nodes[0].url}', timeout: '5s' });
        await limiter.ready();
        const decisions = await Promise.all(${JSON.stringify(KEYS)}.map((key) => limiter.consume(key, 3)));
        console.log(decisions.some((decision) => decision.degraded));
        await new Promise((resolve) => setTimeout(resolve, 1200));`);
      expect(result).toEqual({ code: 0, stdout: 'false\n', stderr: '' });
      const shown = await weir(['inspect', 'script', KEYS[0], '--json', '--redis', nodes[1].url]);
      expect(JSON.parse(shown.stdout)).toMatchObject({ remaining: 7 });
    },
    URL_ONLY,
  );

  scenario(
    "is an outage that names the Cluster, for a user's plain client",
    async (rig) => {
      rig.connect((await starting).nodes[0].port);
      const limiter = rig.limiter({ ...RULE, name: 'plain' });
      await Promise.all(KEYS.map((key) => limiter.consume(key)));
      expect(rig.warnings).toEqual([expect.stringMatching(/Cluster/)]);
      await expect(limiter.ready()).rejects.toMatchObject({
        code: 'WEIR_STORE_UNAVAILABLE',
        message: expect.stringMatching(/Cluster/),
      });
    },
    CLIENTS,
  );
});

scenario(
  'a Cluster that starts late is found, logged in to, and told what was admitted without it',
  async (rig) => {
    const cluster = await RedisCluster.start();
    rig.defer(() => cluster.stop());
    for (const { admin } of cluster.nodes) await admin.call('ACL', 'SETUSER', 'app', 'on', '>p@ss', '~*', '+@all');
    const [seed] = cluster.nodes;
    seed.freeze();
    const limiter = rig.limiter({ ...RULE, redis: `redis://app:p%40ss@127.0.0.1:${seed.port}` });
    await Promise.all(KEYS.map((key) => limiter.consume(key, 3)));
    seed.thaw();
    const witness = rig.witness({ ...RULE, redis: cluster.client() });
    const peekAll = (asked) => Promise.all(KEYS.map((key) => asked.peek(key)));
    await until(async () => (await peekAll(witness)).every(({ remaining }) => remaining === 7), 20_000);
    await until(async () => (await peekAll(limiter)).every(({ degraded }) => !degraded));
    for (const { admin } of cluster.nodes) expect(await admin.client('LIST')).toContain('user=app');
  },
  URL_ONLY,
);

describe.each(['SIGKILL', 'SIGSTOP'])('when a shard gets %s', (signal) => {
  scenario(
    'the others count on, in old processes and new ones, and a script still exits',
    async (rig) => {
      const cluster = await RedisCluster.start();
      rig.defer(() => cluster.stop());
      const result = await runScript(`
      const limiter = createLimiter({ redis: '${cluster.nodes[1].url}', timeout: '1s', logger: { warn() {} } });
      const degraded = async () => {
        const decisions = await Promise.all(${JSON.stringify(KEYS)}.map((key) => limiter.consume(key)));
        return [...new Set(decisions.map((decision) => decision.degraded))].sort().join();
      };
      console.log(await degraded());
      process.kill(${cluster.nodes[0].pid}, '${signal}');
      console.log(await degraded());
      await new Promise((resolve) => setTimeout(resolve, 500));`);
      expect(result).toEqual({ code: 0, stdout: 'false\nfalse,true\n', stderr: '' });
      for (const redis of [cluster.nodes[1].url, cluster.client({ enableReadyCheck: false })]) {
        const limiter = rig.limiter({ ...RULE, redis });
        await until(async () =>
          (await Promise.all(KEYS.map((key) => limiter.peek(key)))).some(({ degraded }) => !degraded),
        );
      }
    },
    URL_ONLY,
  );
});

scenario(
  'rediss:// names its host to a server that picks its certificate by name, as does the command',
  async (rig) => {
    await rig.start();
    const [key, cert] = ['key.pem', 'certificate.pem'].map((name) => join(rig.server.folder, name));
    const request =
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost';
    execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'pipe' });
    const context = createSecureContext({ key: readFileSync(key), cert: readFileSync(cert) });
    const SNICallback = (name, done) => done(null, name === 'localhost' ? context : undefined);
    const front = createServer({ SNICallback }, (near) => {
      const far = connect(rig.server.port, '127.0.0.1');
      for (const socket of [near, far]) socket.on('error', () => {});
      near.pipe(far).pipe(near);
    });
    await once(front.listen(0, '127.0.0.1'), 'listening');
    rig.defer(() => front.close());
    const env = { NODE_EXTRA_CA_CERTS: cert, REDIS_URL: `rediss://localhost:${front.address().port}` };

    const body = `
      const limiter = createLimiter({ name: 'test', limit: 10, window: '1h', redis: process.env.REDIS_URL, timeout: '5s' });
      console.log((await limiter.consume('a')).degraded);
      await new Promise((resolve) => setTimeout(resolve, 1200));`;
    expect(await runScript(body, env)).toEqual({ code: 0, stdout: 'false\n', stderr: '' });
    expect(JSON.parse((await weir(['inspect', 'test', 'a', '--json'], { env })).stdout).remaining).toBe(9);
  },
  URL_ONLY,
);

scenario(
  'a database that does not exist is named, and database 0 is left alone',
  async (rig) => {
    rig.server = await rig.startServer(['--requirepass', 'hunter2']);
    const url = `redis://:hunter2@127.0.0.1:${rig.server.port}`;
    const limiter = rig.limiter({ ...RULE, redis: `${url}/99` });
    expect(await limiter.consume('a')).toMatchObject({ degraded: true });
    const error = await limiter.ready().catch((thrown) => thrown);
    const command = await weir(['list', '--redis', `${url}/99`]);
    for (const text of [error.message, rig.warnings[0], command.stderr]) expect(text).toMatch(/database|DB index/);
    expect(everythingIn(error, rig.warnings, command)).not.toContain('hunter2');

    await rig.limiter({ ...RULE, redis: `${url}/3` }).consume('a');
    expect((await rig.server.client({ password: 'hunter2' }).info('keyspace')).match(/db\d+/g)).toEqual(['db3']);
  },
  URL_ONLY,
);

describe.each([
  ['redis://:hunter2%zz@127.0.0.1:PORT', /%25/],
  ['redis://:hunter2%@127.0.0.1:PORT', /%25/],
  ['redis://:hunter2#1@127.0.0.1:PORT', /%23|encode/],
  ['redis://:hunter2/1@127.0.0.1:PORT', /%2F|encode/],
  ['redis://:hunter2@127.0.0.1:PORT/cache', /database/],
])('%s', (pattern, cause) => {
  scenario(
    'is refused with its cause, and without its password',
    async (rig) => {
      await rig.start();
      const redis = pattern.replace('PORT', `${rig.server.port}`);
      const error = await (async () => rig.limiter({ redis }))().catch((thrown) => thrown);
      expect(error).toMatchObject({ code: expect.stringMatching(/^WEIR_/), message: expect.stringMatching(cause) });
      const command = await weir(['list', '--redis', redis]);
      expect(command).toMatchObject({ code: 2, stderr: expect.stringMatching(cause) });
      expect(everythingIn(error, command)).not.toContain('hunter2');
    },
    URL_ONLY,
  );
});
