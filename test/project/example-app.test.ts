import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createApp } from '../../example-app/app';
import { createLimits } from '../../example-app/limits';
import { serve, statuses } from '../support/app';
import { onEveryStore, useRedis } from '../support/stores';
import { until } from '../support/until';

const root = join(__dirname, '../..');
const ok = (count, status = 200) => Array(count).fill(status);

onEveryStore((kit) => {
  let limits;
  let client;
  beforeEach(async () => {
    limits = createLimits(kit.options({}));
    client = await serve(createApp(limits, 'secret'));
  });
  afterEach(() => Promise.all(Object.values(limits).map(({ limiter }) => limiter.close())));

  const as = (plan, request) => request.set('Authorization', `Bearer ${plan}-key`);
  const logIn = (username, password) => client.post('/login').send({ username, password });

  test('the global limit covers every path', async () => {
    await limits.global.limiter.consume('127.0.0.1', 599);
    expect(await statuses(2, () => client.get('/nowhere'))).toEqual([404, 429]);
  });

  test('the dashboard needs its password, and is reachable when the limits are spent', async () => {
    await limits.global.limiter.ban('127.0.0.1', '1h');
    expect(await statuses(2, (i) => client.get('/admin/').auth('admin', ['guess', 'secret'][i]))).toEqual([401, 200]);
  });

  test('notes can be read more often than written', async () => {
    expect(await statuses(11, () => client.post('/notes').send({ text: 'hi' }))).toEqual([...ok(10, 201), 429]);
    expect((await client.get('/notes')).body.notes).toHaveLength(10);
  });

  test('each plan has its burst, daily and monthly quotas, and the rule on trial refuses nobody', async () => {
    const trials = [];
    limits.plans.limiter.on('shadow', (decision) => trials.push(decision));
    expect(await statuses(11, () => as('free', client.get('/v1/usage')))).toEqual([...ok(10), 429]);
    expect(trials).toHaveLength(5);
    expect((await as('pro', client.get('/v1/usage'))).headers['ratelimit-policy']).toBe(
      '100;w=10, 10000;w=86400, 200000;w=2678400',
    );
    expect((await as('enterprise', client.get('/v1/usage'))).body.quotas[2]).toMatchObject({
      name: 'monthly',
      limit: 2e7,
    });
  });

  test('the day runs out, and then the month', async () => {
    for (let day = 0; day < 10; day++) {
      kit.clock.advance(86_400_000);
      await (await limits.plans.limiter.consume('free-demo', 1)).settle(100);
      kit.clock.advance(600_000);
      expect((await as('free', client.get('/v1/usage'))).body.message).toContain(
        day < 9 ? '100 requests per day' : '1000 requests per month',
      );
    }
  });

  test('a login resets on success, and bans those who keep guessing', async () => {
    expect(await statuses(3, (i) => logIn('pro-demo', i < 2 ? 'guess' : 'demo'))).toEqual([401, 401, 200]);
    await until(async () => (await limits.login.limiter.peek('pro-demo')).remaining === 3);
    expect(await statuses(6, (i) => logIn(i % 2 ? 'pro-demo' : ' PRO-demo', 'guess'))).toEqual([
      ...ok(3, 401),
      ...ok(3, 429),
    ]);
    expect((await logIn('free-demo', 'demo')).headers['retry-after']).toBe('1800');
  });

  test('a completion reserves its most, and pays for what it used', async () => {
    const complete = (maxTokens) =>
      as('pro', client.post('/v1/completions')).send({ prompt: 'one two three', maxTokens });
    expect((await complete(800)).body).toEqual({ completion: 'three two one', tokens: 3 });
    expect(await statuses(3, (i) => complete([997, 997, -1][i]))).toEqual([200, 429, 400]);
  });

  test('two exports run at once, and no more', async () => {
    const running = [1, 2].map(() => as('pro', client.get('/v1/export')).end(() => {}));
    await until(async () => (await limits.exports.limiter.peek('pro-demo')).remaining === 0);
    expect((await as('pro', client.get('/v1/export'))).status).toBe(429);
    for (const request of running) request.abort();
    await until(async () => (await limits.exports.limiter.peek('pro-demo')).remaining === 2);
  });
});

test('its limits take 60 lines or fewer', () => {
  expect(readFileSync(join(root, 'example-app/limits.ts'), 'utf8').split('\n').length).toBeLessThanOrEqual(60);
});

describe('started as the README says', () => {
  const server = useRedis();

  test.each([false, true])('it prints its address, and a newcomer sees a 429 (on Redis: %s)', async (onRedis) => {
    const env = { ...process.env, PORT: '0', REDIS_URL: onRedis ? server.url : '' };
    const child = spawn(process.execPath, ['--import', 'tsx', 'example-app/server.ts'], { cwd: root, env });
    try {
      let output = '';
      child.stdout.on('data', (chunk) => {
        output += chunk;
      });
      const [, url] = await until(() => /curl -s (\S+);/.exec(output), 30_000);
      expect(await statuses(21, () => fetch(url))).toEqual([...ok(20), 429]);
      await until(async () => (await server.admin.keys('weir:home:*127.0.0.1')).length === Number(onRedis));
    } finally {
      child.kill();
    }
  });
});
