import express from 'express';
import { loginLimiter, rateLimiter } from 'express-weir';
import { adminRouter } from 'express-weir/admin';
import request from 'supertest';
import { weir } from '../../cli/run';
import { DOCUMENTED_COMMANDS } from '../../support/acl';
import { inTurn, scenario } from '../../support/rig';
import { ALGORITHMS } from '../../support/stores';
import { until } from '../../support/until';
import { rowsOf } from '../../support/usage';

const URL_ONLY = ['a URL'];
const HOME = { headers: {}, socket: { remoteAddress: '192.0.2.1' } };

async function startWith(rig, commands) {
  rig.server = await rig.startServer();
  await rig.server.admin.call('ACL', 'SETUSER', 'app', 'on', '>secret', '~weir:*', ...commands.split(' '));
  return rig.connect(rig.server.port, { username: 'app', password: 'secret' });
}

function middleware(rig, make, options) {
  const made = make({ redis: rig.redis, logger: rig.logger, timeout: '10s', ...options });
  rig.defer(() => made.limiter.close());
  return made;
}

scenario(
  'under the documented ACL, another process can reset a login name',
  async (rig) => {
    const url = await startWith(rig, DOCUMENTED_COMMANDS);
    const [app, operator] = [url, `${url}/0`].map((redis) => middleware(rig, loginLimiter, { name: 'login', redis }));
    for (let i = 0; i < 5; i++) await app.attempt(HOME, 'bob');
    await until(() => rig.server.admin.keys('weir:login:client*').then((keys) => keys.length));
    await operator.limiter.reset('bob');
    expect(await app.attempt(HOME, 'bob')).toMatchObject({ allowed: true });
  },
  URL_ONLY,
);

scenario(
  'no feature needs a command that the documented ACL lacks',
  async (rig) => {
    const url = await startWith(rig, DOCUMENTED_COMMANDS);
    const monthly = { name: 'month', limit: 3, calendar: 'month', soft: true, alerts: [0.5] };
    const keepingNoUsage = [
      ...ALGORITHMS.map((algorithm) => ({ algorithm, limit: 2, lockout: '1m', ban: { after: 2, for: '1h' } })),
      { concurrency: 2 },
      { limit: 1000, prefetch: true },
      { limit: 1000, syncEvery: '10ms' },
    ];
    const kinds = [...keepingNoUsage, { plans: { free: [monthly] }, plan: () => 'free' }, { rules: () => [monthly] }];
    const middlewares = kinds.map((options, i) => middleware(rig, rateLimiter, { name: `api${i}`, ...options }));
    const logins = middleware(rig, loginLimiter, { name: 'login', lockout: '1m' });
    const all = [...middlewares, logins];
    const admin = request(express().use(adminRouter({ limiters: all, authorize: () => true })));
    for (const { limiter } of middlewares) {
      await limiter.on('threshold', () => {}).ready();
      const [first] = await inTurn(limiter, HOME, 5);
      await Promise.all([first.settle(0), first.release()]);
      await limiter.override({ key: '192.0.2.2', limit: 5, for: '1h' });
      await limiter.clearOverride({ key: '192.0.2.2' });
      await limiter.ban('192.0.2.3', '1h');
      await Promise.all([limiter.bans(), rowsOf(limiter), rowsOf(limiter, { ended: true })]);
      await limiter.unban('192.0.2.3');
    }
    await (await logins.attempt(HOME, 'ann')).succeed();
    for (let i = 0; i < 7; i++) await logins.attempt(HOME, 'bob');
    for (const { limiter } of all) await admin.get(`/api/limiters/${limiter.name}`).expect(200);
    for (const args of [['list'], ['top', 'api0'], ['bans', 'login'], ['usage', 'api8'], ['inspect', 'login', 'bob']])
      expect(await weir([...args, '--redis', url])).toMatchObject({ code: 0 });
    for (const { limiter } of all) {
      await limiter.reset('192.0.2.1');
      await limiter.resetAll();
      await limiter.close();
    }
    expect(await rig.server.admin.call('ACL', 'LOG')).toEqual([]);
    expect(rig.warnings).toEqual(keepingNoUsage.map(() => expect.stringContaining('no rule keeps its usage')));
  },
  URL_ONLY,
);

scenario(
  'a write that nobody waits for is logged once, if Redis refuses it',
  async (rig) => {
    await startWith(rig, '+@all -hset');
    const limiter = rig.limiter({ limit: () => 5 });
    for (const key of ['a', 'b', 'c']) await limiter.consume(key);
    await limiter.close();
    expect(rig.warnings).toEqual([expect.stringMatching(/Redis refused a command/)]);
  },
  URL_ONLY,
);

scenario(
  'a write that nobody waits for is kept, if Redis is full',
  async (rig) => {
    await rig.start();
    const options = { limit: 1, lockout: '1h' };
    const limiter = rig.limiter(options);
    await inTurn(limiter, 'a', 2);
    await limiter.bans();
    // Its record waits 250 ms behind the first.
    await inTurn(limiter, 'b', 2);
    await rig.server.admin.config('SET', 'maxmemory', '1');
    await until(() => rig.warnings.some((warning) => warning.includes('OOM')));
    await rig.server.admin.config('SET', 'maxmemory', '0');
    await limiter.close();
    expect(await rig.witness(options).bans()).toHaveLength(2);
  },
  URL_ONLY,
);
