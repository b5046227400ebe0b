import { inspect } from 'node:util';
import { DOCUMENTED_COMMANDS } from '../../support/acl';
import { inTurn, recovered, scenario } from '../../support/rig';
import { ALGORITHMS, admitted } from '../../support/stores';
import { until } from '../../support/until';

const RULE = { limit: 10, window: '1h' };

scenario('SCRIPT FLUSH loses no count', async (rig) => {
  await rig.start();
  const limiter = rig.limiter(RULE);
  await inTurn(limiter, 'a', 2);
  await rig.server.admin.script('FLUSH');
  expect(await limiter.consume('a')).toMatchObject({ remaining: 7, degraded: false });
  expect(rig.warnings).toEqual([]);
});

const REFUSALS_TO_WRITE = {
  OOM: {
    begin: (rig) => rig.server.admin.config('SET', 'maxmemory', '1'),
    end: (rig) => rig.server.admin.config('SET', 'maxmemory', '0'),
  },
  READONLY: {
    begin: async (rig) => {
      const primary = await rig.startServer();
      primary.freeze();
      await rig.server.admin.replicaof('127.0.0.1', primary.port);
    },
    end: (rig) => rig.server.admin.replicaof('NO', 'ONE'),
  },
  NOREPLICAS: {
    begin: (rig) => rig.server.admin.config('SET', 'min-replicas-to-write', '1'),
    end: (rig) => rig.server.admin.config('SET', 'min-replicas-to-write', '0'),
  },
};

describe.each(Object.entries(REFUSALS_TO_WRITE))('a server that answers %s', (code, fault) => {
  scenario('is one outage, however long it goes on reading', async (rig) => {
    await rig.start();
    const limiter = rig.limiter(RULE);
    await inTurn(limiter, 'a', 2);
    await fault.begin(rig);
    expect((await inTurn(limiter, 'a', 3))[2]).toMatchObject({ remaining: 5, degraded: true });
    const failedProbes = new RegExp(`errorstat_${code}:count=([3-9]|\\d\\d)`);
    await until(async () => failedProbes.test(await rig.server.admin.info('errorstats')));
    expect(rig.warnings).toEqual([expect.stringContaining(code)]);
    await fault.end(rig);
    expect((await recovered(limiter)).remaining).toBe(5);
    expect(rig.warnings).toHaveLength(2);
  });
});

scenario('a server that comes back full is still down, though only a read was in doubt', async (rig) => {
  await rig.start();
  const limiter = rig.limiter(RULE);
  await limiter.consume('a');
  await REFUSALS_TO_WRITE.OOM.begin(rig);
  await rig.server.freeze();
  expect(await limiter.peek('a')).toMatchObject({ degraded: true });
  await rig.server.thaw();
  await until(async () => /errorstat_OOM:count=([2-9]|\d\d)/.test(await rig.server.admin.info('errorstats')));
  expect(limiter.degraded).toBe(true);
  await REFUSALS_TO_WRITE.OOM.end(rig);
  expect((await recovered(limiter)).remaining).toBe(9);
});

scenario('a wrong password is an outage, and is never shown', async (rig) => {
  const password = 'hunter2-hunter2';
  rig.server = await rig.startServer(['--requirepass', 'right']);
  rig.connect(rig.server.port, { password });
  const errors = [];
  const limiter = rig.limiter(RULE).on('storeDown', (error) => errors.push(error));
  expect(await limiter.consume('a')).toMatchObject({ allowed: true, degraded: true });
  errors.push(await limiter.resetAll().catch((error) => error));
  expect(errors).toMatchObject([{}, { code: 'WEIR_STORE_UNAVAILABLE' }]);
  expect(rig.warnings).toEqual([expect.stringMatching(rig.connection === 'a URL' ? /WRONGPASS/ : /unavailable/)]);
  expect(inspect([rig.warnings, errors], { depth: null, showHidden: true })).not.toContain(password);

  await limiter.consume('b');
  await rig.server.client({ password: 'right' }).config('SET', 'requirepass', password);
  expect((await recovered(limiter, 'b')).remaining).toBe(9);
});

describe.each([
  ['denies TIME', '+@all -time'],
  ['denies GET', '+@all -get'],
  ['denies SCRIPT', '+@all -script'],
  ['allows only reading, writing and scripts', '+@read +@write +eval +evalsha'],
  ['allows only the documented commands', DOCUMENTED_COMMANDS],
])('an ACL that %s', (_, commands) => {
  scenario('takes nothing away', async (rig) => {
    rig.server = await rig.startServer();
    // A user's client asks for INFO when it connects, and warns if it may not.
    const allowed = `${commands}${rig.connection === 'a URL' ? '' : ' +info'}`.split(' ');
    await rig.server.admin.call('ACL', 'SETUSER', 'app', 'on', '>secret', '~weir:*', ...allowed);
    rig.connect(rig.server.port, { username: 'app', password: 'secret' });
    for (const algorithm of ALGORITHMS) {
      const rule = { name: algorithm, algorithm, limit: 1, window: '1000d' };
      const limiter = rig.limiter(rule);
      expect(await admitted(limiter, 'a', 3)).toBe(1);
      expect(await rig.witness(rule).peek('a')).toMatchObject({ allowed: false });
      await limiter.override({ key: 'b', limit: 0 });
      expect(await rig.limiter(rule).consume('b')).toMatchObject({ allowed: false, degraded: false });
      await limiter.clearOverride({ key: 'b' });
      await limiter.resetAll();
      expect(await limiter.consume('a')).toMatchObject({ allowed: true, degraded: false });
    }
    expect(rig.warnings).toEqual([]);
  });
});
