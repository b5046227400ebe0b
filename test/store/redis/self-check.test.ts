import { createLimiter } from 'express-weir';
import { CommandProxy } from '../../support/command-proxy';
import { freePort } from '../../support/ports';
import { allowedInTurn, OUTAGES, recovered, scenario } from '../../support/rig';
import { admitted } from '../../support/stores';
import { until } from '../../support/until';

const RULE = { limit: 5, window: '1h' };
const unavailable = (cause) => ({ code: 'WEIR_STORE_UNAVAILABLE', message: expect.stringMatching(cause) });

describe('ready()', () => {
  test('resolves in memory', () => expect(createLimiter(RULE).ready()).resolves.toBeUndefined());

  scenario('resolves on Redis, and charges nobody', async (rig) => {
    await rig.start();
    const limiter = rig.limiter(RULE);
    await Promise.all([limiter.ready(), limiter.ready()]);
    expect(await rig.server.admin.keys('weir:test:1*')).toEqual([]);
    for (const key of await rig.server.admin.keys('*')) expect(await rig.server.admin.pttl(key)).not.toBe(-1);
    expect(rig.warnings).toEqual([]);
  });

  describe.each(Object.entries(OUTAGES))('while Redis is %s', (_, outage) => {
    scenario('rejects, though it resolved before, and resolves again afterwards', async (rig) => {
      await rig.start();
      const limiter = rig.limiter(RULE);
      await limiter.ready();
      await outage.begin(rig.server);
      const error = await limiter.ready().catch((thrown) => thrown);
      expect(error).toMatchObject({ code: 'WEIR_STORE_UNAVAILABLE', cause: { message: expect.any(String) } });
      await outage.end(rig.server);
      await recovered(limiter);
      await limiter.ready();
    });
  });

  describe.each([
    ['wants a password', ['--requirepass', 'secret'], /NOAUTH/],
    ['is full', ['--maxmemory', '1'], /OOM/],
    ['takes no writes', ['--min-replicas-to-write', '1'], /NOREPLICAS/],
    ['denies scripts', ['--user', 'default', 'on', 'nopass', '~*', '+@all', '-eval', '-evalsha'], /NOPERM/],
    ['denies our keys', ['--user', 'default', 'on', 'nopass', '~other:*', '+@all'], /NOPERM/],
  ])('on a server that %s', (_, args, cause) => {
    scenario(
      'rejects with the cause',
      async (rig) => {
        await rig.start(args);
        await expect(rig.limiter(RULE).ready()).rejects.toMatchObject(unavailable(cause));
      },
      ['a URL'],
    );
  });
});

const withFormats = (change) => `
  local real = struct
  local function changed(format) return (${change}) end
  local struct = {
    pack = function(format, ...) return real.pack(changed(format), ...) end,
    unpack = function(format, ...) return real.unpack(changed(format), ...) end,
  }`;

const OTHER_LUAS = {
  'packs every integer in 32 bits': withFormats("format:gsub('I%d', 'I4')"),
  'ignores byte order': withFormats("format:gsub('>', '<')"),
  'keeps only the low 32 bits of what it packs': `
    local real = struct
    local struct = { unpack = real.unpack, pack = function(format, ...)
      local values = { ... }
      if format:find('I6') then for i = 1, #values do values[i] = values[i] % 2 ^ 32 end end
      return real.pack(format, unpack(values))
    end }`,
  'has no struct': 'local struct = nil',
};

describe.each(Object.entries(OTHER_LUAS))('a Lua that %s', (_, prelude) => {
  scenario(
    'is never trusted with a count, and the reason is given',
    async (rig) => {
      const proxy = await CommandProxy.before(rig);
      proxy.rewriteScript = (script) => `${prelude}\n${script}`;
      const limiter = rig.limiter(RULE);
      expect(await allowedInTurn(limiter, 'a', 100)).toBe(5);
      await expect(limiter.ready()).rejects.toMatchObject(unavailable(/Lua|struct/));
      const sent = proxy.commands.length;
      await until(() => proxy.commands.length > sent + 2);
      expect(await limiter.consume('a')).toMatchObject({ allowed: false, degraded: true });
      expect(rig.warnings).toEqual([expect.stringMatching(/Lua|struct/)]);
    },
    ['a URL', 'ioredis 6'],
  );
});

describe.each(['ERR eval/evalsha command keys must be in same slot', 'ERR keys belong to different partitions'])(
  'a server that says "%s" for CROSSSLOT',
  (words) => {
    scenario(
      'is exact, with no warning',
      async (rig) => {
        const proxy = await CommandProxy.before(rig, [
          '--cluster-enabled',
          'yes',
          '--cluster-port',
          `${await freePort()}`,
        ]);
        proxy.rewriteReplies = (replies) => replies.replace(/-CROSSSLOT[^\r]*/g, `-${words}`);
        const { admin } = rig.server;
        await admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
        await until(async () => (await admin.cluster('INFO')).includes('cluster_state:ok'));
        const limiter = rig.limiter({ rules: [RULE, { limit: 1000, window: '1h', key: () => 'all' }], timeout: '10s' });
        const counts = await Promise.all(Array.from({ length: 60 }, (_, key) => admitted(limiter, key, 8)));
        expect(new Set(counts)).toEqual(new Set([5]));
        expect(await limiter.peek('other')).toMatchObject({ degraded: false, rules: [{}, { remaining: 700 }] });
        expect(rig.warnings).toEqual([]);
      },
      ['a URL', 'ioredis 6'],
    );
  },
);
