import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../support/ports';
import { RedisServer } from '../../support/redis-server';
import { CLIENTS, DURABLE, IOREDIS, inTurn, recovered, scenario } from '../../support/rig';
import { runScript } from '../../support/script';
import { admitted } from '../../support/stores';

const RULE = { limit: 10, window: '1h' };

describe.each([
  { keyPrefix: 'app[1]:' },
  { lazyConnect: true },
  { enableAutoPipelining: true },
  { stringNumbers: true },
  { enableOfflineQueue: false, autoResendUnfulfilledCommands: false, maxRetriesPerRequest: 0 },
  { commandTimeout: 100 },
])('a client with %j', (options) => {
  scenario(
    'counts, outlasts an outage, and clears its own keys only',
    async (rig) => {
      await rig.start(DURABLE, options);
      const { admin } = rig.server;
      const [limiter, neighbour] = [rig.limiter(RULE), rig.limiter({ ...RULE, name: 'test2' })];
      expect(await Promise.all([admitted(limiter, 'a', 3), admitted(neighbour, 'a', 99)])).toEqual([3, 10]);
      expect(rig.warnings).toEqual([]);
      rig.server.freeze();
      await inTurn(limiter, 'a', 2);
      await rig.server.kill();
      await rig.server.start();
      expect((await recovered(limiter)).remaining).toBe(5);
      await limiter.resetAll();
      const left = await admin.keys('*}a');
      expect(left.map((key) => key.split('test2:')[0])).toEqual([`${options.keyPrefix ?? ''}weir:`]);
    },
    IOREDIS,
  );
});

async function startWithTls(rig) {
  const port = await freePort();
  const args = ['--tls-port', `${port}`, '--tls-auth-clients', 'no'];
  const server = new RedisServer(args);
  rig.defer(() => server.stop());
  const [key, certificate] = ['key.pem', 'certificate.pem'].map((name) => join(server.folder, name));
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', certificate], { stdio: 'pipe' });
  args.push('--tls-cert-file', certificate, '--tls-key-file', key);
  rig.server = await server.start();
  return { port, certificate };
}

scenario(
  'TLS carries the counts',
  async (rig) => {
    const { port, certificate } = await startWithTls(rig);
    const redis = rig.client({ host: '127.0.0.1', port, tls: { ca: readFileSync(certificate) } });
    expect(await admitted(rig.limiter({ ...RULE, redis }), 'a', 4)).toBe(4);
    expect((await rig.witness(RULE).peek('a')).remaining).toBe(6);
  },
  CLIENTS,
);

scenario(
  'rediss:// carries the counts to a trusted server, and to no other',
  async (rig) => {
    const { port, certificate } = await startWithTls(rig);
    const options = JSON.stringify({ ...RULE, name: 'test', redis: `rediss://127.0.0.1:${port}` });
    const body = `console.log((await createLimiter(${options}).consume('a')).degraded)`;
    const [trusting, wary] = await Promise.all([
      runScript(body, { NODE_EXTRA_CA_CERTS: certificate }),
      runScript(body),
    ]);
    expect(trusting).toEqual({ code: 0, stdout: 'false\n', stderr: '' });
    expect(wary).toEqual({ code: 0, stdout: 'true\n', stderr: expect.stringMatching(/self.signed certificate/) });
    expect((await rig.witness(RULE).peek('a')).remaining).toBe(9);
  },
  ['a URL'],
);
