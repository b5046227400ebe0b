import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import express from 'express';
import request from 'supertest';
import { ALGORITHMS, admitted, onEveryStore, useLimiters, useRedis } from '../support/stores';
import { until } from '../support/until';

const limitFor = async (limiter, key = 'a') => (await limiter.peek(key)).limit;

onEveryStore((kit, store) => {
  test.each(ALGORITHMS)('usage so far is kept under %s', async (algorithm) => {
    const limiter = kit.limiter({ limit: 4, window: '1s', algorithm });
    expect(await admitted(limiter, 'a', 6)).toBe(4);
    await limiter.override({ limit: 7 });
    expect(await admitted(limiter, 'a', 6)).toBe(3);
    await limiter.clearOverride();
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, limit: 4, remaining: 0 });
  });

  test("a client's override beats everyone's, and a rule's beats one for all rules", async () => {
    const rules = [
      { name: 'burst', limit: 5, window: '1s' },
      { name: 'daily', limit: 100, calendar: 'day' },
    ];
    const limiter = kit.limiter({ rules });
    const limits = async (key) => (await limiter.peek(key)).rules.map((rule) => rule.limit);
    await limiter.override({ rule: 'daily', limit: 200 });
    await limiter.override({ limit: 8 });
    await limiter.override({ key: 'vip', rule: 'burst', limit: ' 50 ' });
    expect([await limits('a'), await limits('vip')]).toEqual([
      [8, 200],
      [50, 200],
    ]);
    await limiter.clearOverride({ rule: 'daily' });
    expect(await limits('vip')).toEqual([50, 8]);
  });

  test('`for` ends it at that very moment', async () => {
    const limiter = kit.limiter({ limit: 5 });
    await limiter.override({ limit: 0, for: '10m' });
    kit.clock.advance(599_999);
    expect((await limiter.consume('a')).allowed).toBe(false);
    kit.clock.advance(1);
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, limit: 5 });
  });

  test('a middleware takes the credential as the operator knows it', async () => {
    const middleware = kit.middleware({ limit: 1, key: 'auth' });
    const app = express().use(middleware, (_req, res) => res.end());
    await middleware.limiter.override({ key: 'vip-token', limit: 9 });
    await request(app).get('/').auth('vip-token', { type: 'bearer' }).expect('RateLimit-Limit', '9');
    await request(app).get('/').auth('other', { type: 'bearer' }).expect('RateLimit-Limit', '1');
  });

  test('preflights keep ten times the limit', async () => {
    const middleware = kit.middleware({ limit: 1 });
    const app = express().use(middleware, (_req, res) => res.end());
    await middleware.limiter.override({ limit: 2 });
    await request(app)
      .options('/')
      .set({ Origin: 'https://example.com', 'Access-Control-Request-Method': 'GET' })
      .expect('RateLimit-Limit', '20');
  });

  test('it reaches a twin, and so does its removal', async () => {
    const [here, twin] = [kit.limiter({ name: 'api', limit: 5 }), kit.limiter({ name: 'api', limit: 5 })];
    expect(await limitFor(twin)).toBe(5);
    await here.override({ limit: 9 });
    await until(async () => (await limitFor(twin)) === 9);
    await here.clearOverride();
    await until(async () => (await limitFor(twin)) === 5);
    expect(await limitFor(kit.limiter({ name: 'other', limit: 3 }))).toBe(3);
  });

  test('one whose rule has since been removed can be cleared', async () => {
    const before = kit.limiter({ name: 'api', rules: [{ name: 'old', limit: 5 }] });
    await before.override({ rule: 'old', key: 'a', limit: 9 });
    const after = kit.limiter({ name: 'api', rules: [{ name: 'new', limit: 5 }] });
    await after.clearOverride({ rule: 'old', key: 'a' });
    await until(async () => (await limitFor(before)) === 5);
    await expect(after.clearOverride({ rule: 'old' })).rejects.toThrow("no rule 'old'");
  });

  test('bad input names its cause', async () => {
    const limiter = kit.limiter({ name: 'api' });
    await expect(limiter.override({ limit: -1 })).rejects.toThrow('`options.limit` is -1');
    await expect(limiter.override({ limit: 1, for: 'soon' })).rejects.toThrow("`options.for` is 'soon'");
    await expect(limiter.override({ limit: 1, rule: 'x' })).rejects.toThrow("no rule 'x'. Use one of 'api'");
  });

  if (store === 'memory') return;

  test('after a restart it rules the very first request', async () => {
    const before = kit.limiter({ name: 'api', limit: 5 });
    await before.override({ limit: 0 });
    await before.close();
    expect((await kit.limiter({ name: 'api', limit: 5 }).consume('a')).allowed).toBe(false);
  });

  test('a raise made elsewhere lets in a request that is waiting', async () => {
    const options = { name: 'api', limit: 1, window: '1h' };
    const [here, twin] = [kit.limiter(options), kit.limiter(options)];
    await twin.consume('a');
    const waiting = twin.acquire('a');
    await here.override({ limit: 2 });
    expect(await waiting).toMatchObject({ allowed: true, limit: 2 });
  });
});

describe('on one Redis', () => {
  const server = useRedis();
  const kit = useLimiters(() => ({ redis: server.url, timeout: '10s', name: 'api', limit: 5 }));

  test('it comes from another process, which then ends by itself', async () => {
    const limiter = kit.limiter();
    expect(await limitFor(limiter)).toBe(5);
    const options = JSON.stringify({ name: 'api', limit: 5, redis: server.url, prefix: kit.prefix, timeout: 10 });
    const script = `require(process.argv[1]).createLimiter(${options}).override({ limit: 9 })`;
    await promisify(execFile)(process.execPath, ['-e', script, join(__dirname, '../../dist')]);
    // The process has written before it ends, so this bounds the wait from then.
    expect(await until(async () => (await limitFor(limiter)) === 9, 2000)).toBe(true);
  });

  test('a request is still one command', async () => {
    const redis = server.client();
    const limiter = kit.limiter({ redis });
    await limiter.override({ key: 'a', limit: 500 });
    await limiter.consume('a');
    await redis.ping();
    const sent = jest.spyOn(redis, 'sendCommand');
    for (let i = 0; i < 50; i++) expect((await limiter.consume('a')).limit).toBe(500);
    const forStates = sent.mock.calls.filter(([{ args }]) => !/:(overrides|settings)\b/.test(args.join()));
    expect(forStates.map(([command]) => command.name)).toEqual(Array(50).fill('evalsha'));
    expect(sent.mock.calls.length).toBeLessThan(56);
  });

  test('its key expires, and holds no credential', async () => {
    await kit.middleware({ key: 'auth' }).limiter.override({ key: 'secret-token', limit: 9 });
    const key = `${kit.prefix}:api:overrides`;
    expect(await server.admin.ttl(key)).toBeGreaterThan(0);
    expect(JSON.stringify(await server.admin.hgetall(key))).not.toContain('secret-token');
  });

  test('one that Redis loses at once does not live on in the process that set it', async () => {
    const limiter = kit.limiter();
    await limiter.consume('a');
    await limiter.override({ limit: 9 });
    await server.admin.flushall();
    expect(await until(async () => (await limitFor(limiter)) === 5)).toBe(true);
  });

  test('in an outage the known ones hold, and a new one is refused', async () => {
    const limiter = kit.limiter({ timeout: '1s' });
    await limiter.override({ limit: 9 });
    await server.kill();
    expect(await limiter.consume('a')).toMatchObject({ degraded: true, limit: 9 });
    await expect(limiter.override({ limit: 1 })).rejects.toMatchObject({ code: 'WEIR_STORE_UNAVAILABLE' });
    expect(await limitFor(limiter)).toBe(9);
    await server.start();
  });
});
