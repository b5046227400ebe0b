import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { gatewayRecipe, send, useFolder, useGateways } from '../cli/run';
import { freePort } from '../support/ports';
import { until } from '../support/until';

const NGINX = ['nginx', '/usr/sbin/nginx'].find((name) => !spawnSync(name, ['-v']).error);
const folder = useFolder();
const startGateway = useGateways();
const stops: (() => Promise<unknown>)[] = [];
let served: string[];

const service = createServer(async (req, res) => {
  served.push(`${req.method} ${req.url}`);
  res.statusCode = req.url === '/private' ? 403 : 200;
  res.end(`service got ${(await text(req)).length} bytes`);
});

beforeAll(async () => {
  if (!NGINX) throw new Error('These tests need nginx: `apt-get install nginx`.');
  await once(service.listen(0, '127.0.0.1'), 'listening');
});
beforeEach(() => {
  served = [];
});
afterEach(() => Promise.all(stops.splice(0).map((stop) => stop())));
afterAll(() => once(service.close(), 'close'));

/** The recipe from the docs, with only its three ports changed. */
async function behindNginx(config) {
  const gateway = await startGateway(config);
  const port = await freePort();
  const recipe = gatewayRecipe('nginx', 'nginx')
    .replace('listen 80;', `listen 127.0.0.1:${port};`)
    .replace(':7429;', `:${gateway.port};`)
    .replace(':3000;', `:${(service.address() as { port: number }).port};`);
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const file = folder.write(`
    daemon off; master_process off; pid nginx.pid; error_log stderr warn;
    events {}
    http { access_log off; client_max_body_size 4m; ${temporary.join(' ')} ${recipe} }`);
  const nginx = spawn(NGINX as string, ['-p', folder.path, '-c', file]);
  const log = text(nginx.stderr);
  const exited = once(nginx, 'exit');
  stops.push(() => {
    nginx.kill('SIGKILL');
    return exited;
  });
  await until(async () => {
    if (nginx.exitCode !== null) throw new Error(`nginx did not start: ${await log}`);
    return send(port, '/_weir').catch(() => false);
  });
  return { gateway, ask: (path, options = {}) => send(port, path, options) };
}

test('the client sees the headers, then a 429 with Retry-After and the usual body', async () => {
  const { ask } = await behindNginx({ limit: 2, window: '1h' });
  const first = await ask('/a');
  expect(first).toMatchObject({
    status: 200,
    headers: { 'ratelimit-limit': '2', 'ratelimit-remaining': '1', 'ratelimit-policy': '2;w=3600' },
  });
  expect(first.headers['retry-after']).toBeUndefined();
  await ask('/b');

  const { status, headers, body } = await ask('/c.html');
  expect(status).toBe(429);
  expect(Number(headers['retry-after'])).toBeGreaterThan(3500);
  expect(headers).toMatchObject({
    'ratelimit-remaining': '0',
    'ratelimit-reset': headers['retry-after'],
    'cache-control': 'no-store',
    'content-type': 'application/json; charset=utf-8',
  });
  expect(JSON.parse(body)).toEqual({
    success: false,
    message: expect.stringContaining('2 requests per hour'),
    retryAfter: Number(headers['retry-after']),
  });
  expect(Object.keys(headers).filter((name) => name.startsWith('weir-'))).toEqual([]);
  expect(served).toEqual(['GET /a', 'GET /b']);
});

test('the file from the docs limits by method and path, and a body reaches the service', async () => {
  const { ask } = await behindNginx(gatewayRecipe('The file', 'json'));
  const post = () => ask('/login', { method: 'POST', body: 'guess' });
  for (let i = 0; i < 5; i++) expect(await post()).toMatchObject({ status: 200, body: 'service got 5 bytes' });
  expect((await post()).status).toBe(429);
  expect((await ask('/login')).headers['ratelimit-remaining']).toBe('99');
  expect((await ask('/api', { headers: { 'x-api-key': 'one' } })).headers['ratelimit-remaining']).toBe('999');
  expect((await ask('/api', { headers: { 'x-api-key': 'two' } })).headers['ratelimit-remaining']).toBe('999');
  expect((await ask('/assets/app.js')).headers['ratelimit-limit']).toBeUndefined();
  expect((await ask('/upload', { method: 'PUT', body: 'x'.repeat(2e6) })).body).toBe('service got 2000000 bytes');
});

test('a deny stays a 403', async () => {
  const { ask } = await behindNginx({ deny: '127.0.0.1' });
  const { status, headers, body } = await ask('/', { headers: { 'x-forwarded-for': '192.0.2.1' } });
  expect([status, headers['retry-after']]).toEqual([403, undefined]);
  expect(JSON.parse(body).message).toContain('not allowed');
  expect(served).toEqual([]);
});

test("the service's own 403 is left alone", async () => {
  const { ask } = await behindNginx({});
  expect(await ask('/private')).toMatchObject({ status: 403, body: 'service got 0 bytes' });
});

test('no forged header and no other spelling gets round the limit', async () => {
  const { ask } = await behindNginx({
    allow: '192.0.2.1',
    paths: { '/login': { methods: { POST: [1, '1h'] } }, '/assets': false },
  });
  const post = async (path, headers = {}) => (await ask(path, { method: 'POST', headers })).status;
  expect(await post('/login')).toBe(200);
  for (const headers of [
    { 'x-forwarded-for': '192.0.2.1' },
    { 'x-forwarded-for': ['192.0.2.2', '192.0.2.3'] },
    { 'x-real-ip': '192.0.2.1', forwarded: 'for=192.0.2.1' },
    { 'x-forwarded-uri': '/assets' },
    { 'x-forwarded-method': 'GET' },
    { 'weir-status': '200' },
    { connection: 'x-forwarded-for, x-forwarded-uri' },
    { a: 'x'.repeat(7000), b: 'x'.repeat(7000), c: 'x'.repeat(7000) },
  ]) {
    expect([headers, await post('/login', headers)]).toEqual([headers, 429]);
  }
  for (const path of [
    '/LOGIN',
    '//login/',
    '/%6cogin',
    '/assets/../login',
    '/assets/..%2flogin',
    '/login;a',
    'http://a/login',
  ]) {
    expect([path, await post(path)]).toEqual([path, 429]);
  }
  expect(await post('/_weir')).toBe(404);
  expect(served).toEqual(['POST /login']);
});

test('draft-8 headers, a message of your own and problem details come through', async () => {
  const { ask } = await behindNginx({ name: 'site', limit: 1, headers: 'draft-8', message: 'Trop tôt, $uri ✋' });
  expect((await ask('/')).headers.ratelimit).toBe('"site";r=0;t=60');
  expect(await ask('/')).toMatchObject({
    status: 429,
    body: 'Trop tôt, $uri ✋',
    headers: { 'content-type': 'text/plain; charset=utf-8', 'ratelimit-policy': '"site";q=1;w=60' },
  });
  const problem = await ask('/', { headers: { accept: 'application/problem+json' } });
  expect(JSON.parse(problem.body)).toMatchObject({ status: 429, 'violated-policies': ['site'] });
});

test("a store that is down under onStoreError: 'deny' shows as 503", async () => {
  const { ask } = await behindNginx({ redis: `redis://127.0.0.1:${await freePort()}`, onStoreError: 'deny' });
  expect(await ask('/')).toMatchObject({ status: 503, headers: { 'retry-after': expect.stringMatching(/^\d+$/) } });
});

test('nothing gets through while the gateway is down', async () => {
  const { ask, gateway } = await behindNginx({});
  await gateway.stop();
  expect((await ask('/')).status).toBe(500);
  expect(served).toEqual([]);
});
