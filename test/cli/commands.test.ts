import express from 'express';
import request from 'supertest';
import { freePort } from '../support/ports';
import { RedisCluster } from '../support/redis-cluster';
import { admitted, useLimiters, useRedis } from '../support/stores';
import { until } from '../support/until';
import { weir as weirAsChild, weirInProcess } from './run';

const REAL_TIME = { clock: undefined, timeout: '10s' };

const USER = { SUDO_USER: '', USER: 'kim' };

const run = (args, url = '', runner = weirAsChild) => runner(args, { env: { REDIS_URL: url, ...USER } });

/** In this process, unless the test is of how a real one ends. */
function commandsOn(kit, url, runner = weirInProcess) {
  const weir = (...args) => run([...args, '--prefix', kit.prefix], url(), runner);
  const json = async (...args) => {
    const result = await weir(...args, '--json');
    expect(result).toMatchObject({ code: 0 });
    return JSON.parse(result.stdout);
  };
  return { weir, json };
}

function everyCommand(kit, url) {
  const { weir, json } = commandsOn(kit, url);

  test('a process that has had no request neither hides the rules of a function, nor misses them', async () => {
    const rules = ({ method }) => [{ name: method, limit: 5, window: '1h', key: { header: 'x-api-key' } }];
    const [busy, fresh] = [0, 1].map(() => kit.middleware({ name: 'api', rules, clock: () => Date.now() }));
    const http = request(express().use(busy, (_req, res) => res.end()));
    for (const method of ['post', 'get']) await http[method]('/').set('x-api-key', 'secret').expect(200);
    await busy.limiter.close();
    await fresh.limiter.ban('secret', '1h');
    expect(await fresh.limiter.bans()).toMatchObject([{ key: expect.stringMatching(/^#/) }]);
    await fresh.limiter.close();
    expect((await weir('usage', 'api', '--rule', 'POST')).stdout).toMatch(/^#.*,POST,1,/m);
  });

  test('forget erases a client, and only the list of changes still names it', async () => {
    const limiter = kit.limiter({ name: 'api', limit: 5, calendar: 'month', soft: true, ...REAL_TIME });
    for (const key of ['ann', 'bob']) await limiter.consume(key, 3);
    await limiter.ban('ann', '1h');
    await limiter.close();
    expect(await weir('forget', 'api', 'ann ')).toMatchObject({
      code: 0,
      stdout: 'Erased ann from api.\n',
      stderr: '',
    });
    expect([(await json('usage', 'api')).map(({ key }) => key), await json('bans', 'api')]).toEqual([['bob'], []]);
    expect(await json('changes', 'api')).toMatchObject([{ action: 'forget', key: 'ann', by: 'kim' }]);
    expect((await weir('forget', 'api', 'BOB')).stderr).toContain('That key had no running count.');
  });

  test('user 7 keeps its plan, whoever calls from organisation 7', async () => {
    const api = kit.middleware({
      name: 'api',
      key: ({ query }) => query.user,
      plan: ({ query }) => query.plan,
      plans: { free: [2, '1h'], pro: [50, '1h'] },
      rules: [{ name: 'org', limit: 1000, key: ({ query }) => query.org }],
    });
    const http = request(express().use(api, (_req, res) => res.end()));
    for (const query of ['user=7&plan=free&org=1', 'user=99&plan=pro&org=7']) await http.get(`/?${query}`).expect(200);
    await api.limiter.close();
    expect(await json('inspect', 'api', '7')).toMatchObject({ plan: 'free', limit: 2 });
  });

  test("the commands know a function's rules, each client's own limit, and routes", async () => {
    const api = kit.middleware({
      name: 'api',
      key: (req) => req.query.user,
      rules: ({ query }) => [{ name: 'monthly', limit: query.user.length, calendar: 'month', anchor: '2029-01-31' }],
      routes: { '/a': [1, '1h'] },
    });
    const http = request(express().use(api, (_req, res) => res.end()));
    for (const url of ['/a?user=jo', '/?user=jo', '/?user=bobby']) await http.get(url).expect(200);
    await until(async () => (await weir('inspect', 'api', 'bobby')).code === 0);
    expect(await json('inspect', 'api', 'jo')).toMatchObject({ allowed: false, rule: 'monthly', limit: 2, used: 2 });
    expect((await json('top'))[0].usage).toContainEqual(expect.objectContaining({ key: 'bobby', used: 1 }));
    await json('reset', 'api', 'jo');
    await json('ban', 'api', 'bobby');
    expect((await json('top'))[0].usage[0]).toMatchObject({ key: 'bobby', used: 1, banned: true });
    await json('set', 'api', '--key', 'jo', '--rule', 'monthly', '--limit', '9');
    await until(async () => (await api.limiter.peek('jo')).limit === 9);
    await http.get('/a?user=jo').expect(200);
    await http.get('/?user=bobby').expect(429);
  });

  test('every command, with no KEYS', async () => {
    const limiter = kit.limiter({ name: 'a long name', limit: 5, window: '1h' });
    const name = ' A Long Name';
    await admitted(limiter, 'alice', 4);
    await Promise.all(Array.from({ length: 3000 }, (_, i) => limiter.consume(`user:${i}`, i === 7 ? 3 : 1)));
    expect(await json('list')).toMatchObject([{ name: 'a long name', rules: [{ limit: 5, per: 'hour' }] }]);
    expect(await json('inspect', name, 'alice')).toMatchObject({ allowed: true, key: 'alice', limit: 5, remaining: 1 });

    await json('ban', name, 'bob', '--for', '10m');
    await until(async () => (await limiter.peek('bob')).outcome === 'banned');
    expect((await json('top', '-n', '3'))[0].usage).toMatchObject([
      { key: 'bob', banned: true },
      { key: 'alice', used: 4, limit: 5 },
      { key: 'user:7', used: 3 },
    ]);
    expect(await json('bans', name)).toMatchObject([{ key: 'bob', manual: true }]);
    expect(new Set((await json('usage', name)).map(({ key }) => key)).size).toBe(3001);
    await json('unban', name, 'bob');
    await json('reset', name, 'alice');
    expect([(await limiter.peek('bob')).allowed, (await limiter.peek('alice')).remaining]).toEqual([true, 5]);

    await json('set', name, '--key', 'alice', '--limit', '50', '--for', '1h');
    await until(async () => (await limiter.peek('alice')).limit === 50);
    expect((await weir('list')).stdout).toMatch(/alice +50 +in 1 hour, at [\d-]+ [\d:]+ UTC +kim/);
    await json('unset', name, '--key', 'alice');
    await until(async () => (await limiter.peek('alice')).limit === 5);
    const changes = await json('changes', name);
    expect(changes.map(({ action }) => action)).toEqual(['clear-override', 'override', 'reset', 'unban', 'ban']);
    expect(changes[0]).toMatchObject({ by: 'kim', via: 'command', key: 'alice', confirmed: true });
  });
}

let clusters;
// Together, since a Cluster takes 2 s to form.
beforeAll(async () => {
  clusters = await Promise.all([RedisCluster.start(), RedisCluster.start()]);
});
afterAll(() => Promise.all(clusters.map((cluster) => cluster.stop())));

describe('on Redis Cluster, given one node', () => {
  let cluster;
  let redis;
  beforeAll(async () => {
    [cluster] = clusters;
    for (const { admin } of cluster.nodes) {
      await admin.acl('SETUSER', 'ops', 'on', '>secret', '~*', '+@all', '-keys');
      await admin.acl('SETUSER', 'default', 'off');
    }
    redis = cluster.client({ redisOptions: { username: 'ops', password: 'secret' } });
  });
  everyCommand(
    useLimiters(() => ({ redis, ...REAL_TIME })),
    () => cluster.nodes[1].url.replace('//', '//ops:secret@'),
  );
});

describe('on a Cluster that has lost a shard', () => {
  let cluster;
  beforeAll(() => {
    [, cluster] = clusters;
  });
  const kit = useLimiters(() => ({ redis: cluster.client(), name: 'api', ...REAL_TIME }));
  const { weir } = commandsOn(kit, () => cluster.nodes[0].url, weirAsChild);

  test('a command that needs that shard fails', async () => {
    const limiter = kit.limiter();
    const keys = Array.from({ length: 30 }, (_, i) => `user-${i}`);
    await Promise.all(keys.map((key) => limiter.consume(key)));
    await limiter.close();
    const [stateKey] = await cluster.nodes[2].admin.keys('*user-*');
    const key = stateKey.split('}')[1];
    await cluster.nodes[2].kill();
    const results = await Promise.all([weir('ban', 'api', key), weir('inspect', 'api', key), weir('top', 'api')]);
    expect(results).toMatchObject(
      Array(3).fill({ code: 4, stdout: '', stderr: expect.stringMatching(/^weir: .*\n$/) }),
    );
  });
});

describe('on Redis', () => {
  const server = useRedis(['--rename-command', 'KEYS', '']);
  const kit = useLimiters(() => ({ redis: server.url, name: 'api', ...REAL_TIME }));
  // Spelled otherwise than the app's URL, so that the command shares no connection with the app.
  const url = () => `${server.url}/0`;
  const { weir, json } = commandsOn(kit, url);
  const child = commandsOn(kit, url, weirAsChild);
  everyCommand(kit, url);

  test("a middleware's counts are found by plan, method and kind of key", async () => {
    const middleware = kit.middleware({
      key: ['auth', (req) => req.query.team],
      plans: {
        free: { name: 'quota', limit: 10, calendar: 'month' },
        pro: { name: 'quota', limit: 99, calendar: 'month' },
      },
      plan: () => 'pro',
      methods: { GET: { limit: () => 7, window: '1h', algorithm: 'sliding-log' }, POST: [2, '1h'] },
    });
    const app = express().use(middleware, (_req, res) => res.end());
    for (let i = 0; i < 3; i++) await request(app).get('/?team=blue').auth('token', { type: 'bearer' }).expect(200);
    await until(
      async () => (await server.admin.scan(0, 'MATCH', `${kit.prefix}:api:client*`, 'COUNT', 10_000))[1].length,
    );
    const decision = await json('inspect', 'api', '["token","blue"]', '--plan', 'PRO', '--method', 'get');
    expect(decision.rules).toMatchObject([
      { limit: 99, remaining: 96 },
      { limit: 7, remaining: 4 },
    ]);
    const [{ usage }] = await json('top', 'api');
    expect(usage).toMatchObject(Array(2).fill({ key: decision.key, plan: 'pro', used: 3 }));
    expect(usage.map(({ limit }) => limit).sort()).toEqual([7, 99]);
    expect((await weir('inspect', 'api', decision.key)).stdout).toMatch(/is allowed\.\nPlan: pro\n.*quota +99 +3 +96/s);
    const stranger = await weir('inspect', 'api', '["other","red"]');
    expect(stranger).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/no usage recorded.*Plan: unknown.*quota +unknown/s),
    });
  });

  test("`usage` gives each client's own limit and overage, with keys that stay text", async () => {
    const rules = (key) => [
      { name: 'monthly', limit: key === 'acme' ? 4 : 100, calendar: 'month', soft: true },
      { name: 'burst', limit: 50 },
    ];
    const limiter = kit.limiter({ rules });
    const keys = [
      'acme',
      '42',
      '192.0.2.1',
      'march',
      '=1+1',
      '@a',
      '007',
      '1e5',
      '3-4',
      'SEPT2',
      '1234567890123456',
      'a,"b"',
    ];
    for (const key of keys) await limiter.consume(key, 6);
    await limiter.close();
    const [heading, ...lines] = (await weir('usage', 'api', '--rule', 'Monthly')).stdout.trimEnd().split('\n');
    expect(heading).toBe('key,plan,rule,used,limit,overage,resetsAt,start,end');
    const others = [
      '42',
      '192.0.2.1',
      'march',
      "'=1+1",
      "'@a",
      "'007",
      "'1e5",
      "'3-4",
      "'SEPT2",
      "'1234567890123456",
      '"a,""b"""',
    ];
    expect(lines.map((line) => line.replace(/(,[\d-]+T[\d:.]+Z){3}$/, '')).sort()).toEqual(
      ['acme,,monthly,6,4,2', ...others.map((key) => `${key},,monthly,6,100,0`)].sort(),
    );
    expect((await json('usage', 'api')).map(({ key }) => key).sort()).toEqual([...keys, ...keys].sort());
  });

  test('`usage --ended` gives the periods that are over', async () => {
    const [start, end] = [-2, -1].map((days) => new Date((Math.floor(Date.now() / 86_400_000) + days) * 86_400_000));
    const rules = [{ name: 'daily', limit: 4, calendar: 'day', soft: true }];
    const past = kit.limiter({ rules, clock: () => start.getTime() });
    await past.consume('Müller GmbH', 6);
    await past.close();
    const limiter = kit.limiter({ rules });
    await limiter.consume('Müller GmbH');
    await limiter.close();
    const [from, to] = [start.toISOString(), end.toISOString()];
    expect(await weir('usage', 'api', '--ended', '--rule', 'Daily')).toMatchObject({
      stdout: `key,plan,rule,used,limit,overage,resetsAt,start,end\nMüller GmbH,,daily,6,4,2,${to},${from},${to}\n`,
      stderr: '',
      code: 0,
    });
    expect(await json('usage', 'api', '--ended')).toMatchObject([{ used: 6, start: from, end: to }]);
    expect(await json('usage', 'api')).toMatchObject([{ key: 'Müller GmbH', used: 1 }]);
  });

  test('`usage --ended` says so if no rule keeps its usage', async () => {
    const limiter = kit.limiter({ limit: 4, calendar: 'day' });
    await limiter.consume('ann');
    await limiter.close();
    expect(await weir('usage', 'api', '--ended')).toMatchObject({
      stderr: expect.stringContaining('`soft: true`'),
      code: 0,
    });
  });

  test('keys that differ look different, in every format and view', async () => {
    const cells = {
      'a\n': 'a\\u000a',
      'a\\u000a': 'a\\u005cu000a',
      'a\\u005cu000a': 'a\\u005cu005cu000a',
      'a\\\n': 'a\\\\u000a',
      'a\ud800': 'a\\ud800',
      'a\ud801': 'a\\ud801',
      'a\ufffd': 'a\ufffd',
      'CORP\\ursula': 'CORP\\ursula',
      'a ': 'a ',
      a: 'a',
    };
    const keys = Object.keys(cells);
    const limiter = kit.limiter({ rules: [{ name: 'monthly', limit: 4, calendar: 'month', soft: true }] });
    for (const key of keys) await limiter.consume(key);
    for (const key of keys) await limiter.ban(key, '1h');
    await limiter.close();
    const firstCells = async (args, separator) =>
      (await weir(...args)).stdout
        .trimEnd()
        .split('\n')
        .slice(-keys.length)
        .map((line) => line.split(separator)[0]);

    expect((await firstCells(['usage', 'api'], ',')).sort()).toEqual(Object.values(cells).sort());
    expect((await json('usage', 'api')).map(({ key }) => key).sort()).toEqual(keys.toSorted());
    for (const view of ['top', 'bans']) expect(new Set(await firstCells([view, 'api'], '  ')).size).toBe(keys.length);
    for (const key of ['a\nb', 'a\\u000ab']) {
      const shown = key === 'a\nb' ? 'a\\u000ab' : 'a\\u005cu000ab';
      expect((await weir('inspect', 'api', key)).stdout).toContain(`${shown}: no usage recorded`);
      expect((await weir('ban', 'api', key)).stdout).toContain(` ${shown} `);
    }
  });

  test("`usage` writes a middleware's key alike under every rule", async () => {
    const rules = [
      { name: 'monthly', limit: 9, calendar: 'month' },
      { name: 'hourly', limit: 9, window: '1h' },
    ];
    const api = kit.middleware({ rules, key: (req) => req.query.user });
    const http = request(express().use(api, (_req, res) => res.end()));
    for (const user of ['#a', '=#a', '=#a']) await http.get('/').query({ user }).expect(200);
    await api.limiter.close();
    const rows = (await json('usage', 'api')).map(({ key, rule, used }) => `${key} ${rule} ${used}`);
    expect(rows.sort()).toEqual(['#a hourly 1', '#a monthly 1', '=#a hourly 2', '=#a monthly 2']);
  });

  test('`--rule` keeps user 7 apart from organisation 7', async () => {
    const limiter = kit.limiter({
      rules: [
        { name: 'user', limit: 5, window: '1h' },
        { name: 'org', limit: 9, window: '1h' },
      ],
    });
    await limiter.consume('7', 2);
    expect((await weir('reset', 'api', '7', '--rule', 'user')).stdout).toBe('Reset 7 on api, rule user.\n');
    expect((await limiter.peek('7')).rules).toMatchObject([{ used: 0 }, { used: 2 }]);
    await json('ban', 'api', '7', '--rule', 'org');
    await json('unban', 'api', '7', '--rule', 'user');
    expect((await weir('bans', 'api')).stdout).toMatch(/^7 +org +manual +in 1 hour/m);
    await json('unban', 'api', '7', '--rule', 'org');
    expect(await limiter.bans()).toEqual([]);
  });

  test('a key that is not plain text is printed harmlessly, and can be acted on as printed', async () => {
    const limiter = kit.limiter({ limit: 5, window: '1h' });
    const key = 'José\u001b[2J';
    await limiter.consume(key, 2);
    expect((await weir('inspect', 'api', key)).stdout).toContain('José\\u001b[2J is allowed');
    const [{ usage }] = await json('top');
    expect(usage).toMatchObject([{ used: 2 }]);
    await json('set', 'api', '--key', usage[0].key, '--limit', '9');
    await json('ban', 'api', usage[0].key, '10m');
    await until(async () => (await limiter.peek(key)).limit === 9);
    await until(async () => (await limiter.peek(key)).outcome === 'banned');
  });

  const requestFrom = (remoteAddress, headers = {}) => ({
    method: 'GET',
    url: '/',
    headers,
    socket: { remoteAddress },
  });
  const addresses = (length) => Array.from({ length }, (_, i) => `10.0.${i >> 8}.${i & 255}`);

  test('inspect knows `allow` and `deny`', async () => {
    const lists = { allow: '192.0.2.0/24', deny: ['192.0.2.7', '2001:db8::5', ...addresses(9998)] };
    const { limiter } = kit.middleware({ limit: 0, ...lists });
    const expected = {
      '192.0.2.1': 'allowed',
      '192.0.2.7': 'denied',
      '2001:db8::5': 'denied',
      '2001:db8::6': 'refused',
    };
    for (const [address, outcome] of Object.entries(expected))
      expect((await limiter.consume(requestFrom(address))).outcome).toBe(outcome);
    await limiter.close();
    for (const [address, outcome] of Object.entries(expected))
      expect(await json('inspect', 'api', address)).toMatchObject({ outcome });
  });

  test('a list of addresses that is too long stays out of Redis, and inspect says that it cannot tell', async () => {
    const { limiter } = kit.middleware({ key: 'auth', deny: addresses(10_001) });
    await limiter.consume(requestFrom('192.0.2.1', { authorization: 'sk-1' }));
    await limiter.close();
    expect(await server.admin.strlen(`${kit.prefix}:api:settings`)).toBeLessThan(1000);
    const { stdout, stderr } = await weir('inspect', 'api', '10.0.0.1', '--json');
    expect(JSON.parse(stdout).outcome).toBe('unknown');
    expect(stderr).toContain('The `deny` list of api has over 10,000 entries');
    expect(await weir('inspect', 'api', 'sk-1')).toMatchObject({
      stdout: expect.stringMatching(/allowed/),
      stderr: '',
    });
  });

  test('inspect knows `credentialsPerIp`, and reset frees the address', async () => {
    const { limiter } = kit.middleware({ key: 'auth', credentialsPerIp: 2 });
    const isAllowed = async (authorization) =>
      (await limiter.consume(requestFrom('192.0.2.1', { authorization }))).allowed;
    expect([await isAllowed('a'), await isAllowed('b'), await isAllowed('c')]).toEqual([true, true, false]);
    await until(async () => (await weir('inspect', 'api', 'a')).code === 0);
    expect(await json('inspect', 'api', '192.0.2.1')).toMatchObject({
      allowed: false,
      causes: [{ rule: 'credentials-per-ip' }],
    });
    expect(await weir('reset', 'api', '192.0.2.1')).toMatchObject({ code: 0, stderr: '' });
    await until(() => isAllowed('c'));
  });

  test('inspect knows the hourly count of a credential that was never accepted, and reset clears it', async () => {
    const api = kit.middleware({ key: 'auth', limit: 2, calendar: 'month' });
    const http = request(express().use(api, (_req, res) => res.sendStatus(401)));
    const status = async () => (await http.get('/').set('authorization', 'sk-1')).status;
    for (let i = 0; i < 2; i++) {
      expect(await status()).toBe(401);
      await until(async () => (await api.limiter.peek('sk-1')).used === 0);
    }
    expect(await status()).toBe(429);
    const { stdout } = await weir('inspect', 'api', 'sk-1');
    expect(stdout).toMatch(/is refused.*for a credential that the app has not accepted/s);
    expect(await weir('reset', 'api', 'sk-1')).toMatchObject({ code: 0, stderr: '' });
    await until(async () => (await status()) === 401);
  });

  test('it never writes the settings', async () => {
    const limiter = kit.limiter();
    await limiter.consume('a');
    await limiter.close();
    await server.admin.expire(`${kit.prefix}:api:settings`, 1000);
    await child.json('reset', 'api', 'a');
    expect(await server.admin.ttl(`${kit.prefix}:api:settings`)).toBeLessThanOrEqual(1000);
  });

  test('a wrong password is named as the cause', async () => {
    const result = await run(['list'], server.url.replace('//', '//ops:wrong@'));
    expect(result).toMatchObject({ code: 4, stderr: expect.stringContaining('WRONGPASS') });
  });

  test.each([
    ['inspect nope a', 3, "no limiter 'nope'. Use one of 'api'"],
    ['set api --rule nope --limit 1', 3, "no rule 'nope'"],
    ['ban api A', 3, "Did you mean 'a'?"],
    ['usage api --rule nope', 3, "no rule 'nope'"],
    ['unset api', 3, 'no such override'],
    ['set api --limit lots', 2, "`--limit` is 'lots'"],
    ['ban api a --for never', 2, "`--for` is 'never'"],
    ['list --redis localhost', 2, 'use a redis:// or rediss:// URL'],
  ])('`%s` exits with %i', async (line, code, message) => {
    await kit.limiter().consume('a');
    expect(await weir(...line.split(' '))).toEqual({ code, stdout: '', stderr: expect.stringContaining(message) });
  });

  test('a change that Redis will not take is no success', async () => {
    const limiter = kit.limiter();
    await limiter.consume('a');
    await limiter.close();
    await server.admin.config('SET', 'min-replicas-to-write', 1);
    const results = await Promise.all([
      child.weir('ban', 'api', 'a'),
      child.weir('reset', 'api', 'a'),
      child.weir('set', 'api', '--limit', '1'),
    ]);
    await server.admin.config('SET', 'min-replicas-to-write', 0);
    expect(results).toMatchObject(Array(3).fill({ code: 4, stdout: '' }));
  });

  test('a Redis that is frozen, absent or not named is an error, which shows no password', async () => {
    server.freeze();
    const frozen = await child.weir('list');
    server.thaw();
    expect(frozen).toMatchObject({ code: 4, stderr: expect.stringContaining('cannot reach Redis') });
    const absent = await run(['list'], `redis://:hunter2@127.0.0.1:${await freePort()}`);
    expect(absent).toMatchObject({ code: 4, stderr: expect.stringContaining('ECONNREFUSED') });
    expect(absent.stderr).not.toContain('hunter2');
    expect(await run(['list'])).toMatchObject({ code: 2, stderr: expect.stringContaining('REDIS_URL') });
  });
});
