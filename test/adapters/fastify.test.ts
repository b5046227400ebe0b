import { loginLimiter, rateLimiter } from 'express-weir/fastify';
import Fastify from 'fastify';
import request from 'supertest';
import { statuses } from '../support/app';
import { listen } from '../support/frameworks';
import { useLimiters } from '../support/stores';

const kit = useLimiters();

async function clientOf(app) {
  await app.ready();
  return request(await listen(app.server));
}

test.each([
  [undefined, {}, '127.0.0.1', 'no proxy is trusted'],
  ['127.0.0.1', {}, '10.0.0.9', undefined],
  ['127.0.0.1, 10.0.0.0/8', {}, '203.0.113.7', undefined],
  [(_address, hop) => hop < 3, {}, '198.51.100.1', undefined],
  ['192.0.2.1', {}, '127.0.0.1', 'that peer is not trusted'],
  [true, {}, '203.0.113.7', 'would let clients choose their own address'],
  [true, { trustProxy: 1 }, '10.0.0.9', undefined],
  ['127.0.0.1', { ipHeader: 'x-real-ip' }, '192.0.2.5', undefined],
])("with Fastify's trustProxy %p and %j, the client is %s", async (trustProxy, options, key, warning) => {
  const app = Fastify({ trustProxy }).addHook('onRequest', rateLimiter(kit.options(options)));
  const client = await clientOf(app.get('/', async (req) => req.rateLimit.key));
  const headers = { 'X-Forwarded-For': '198.51.100.1, 203.0.113.7, 10.0.0.9', 'X-Real-IP': '192.0.2.5' };
  expect((await client.get('/').set(headers)).text).toBe(key);
  expect(kit.warnings).toEqual(warning ? [expect.stringContaining(warning)] : []);
});

test("on one route, a refusal passes the later hooks but not the route's schema", async () => {
  const app = Fastify().addHook('onSend', async (_req, reply) => void reply.header('X-Seen', 'yes'));
  const schema = { response: { 429: { type: 'object', properties: {} } } };
  app.get('/search', { schema, onRequest: rateLimiter(kit.options({ limit: 0 })) }, async () => 'found');
  const client = await clientOf(app.get('/free', async () => 'free'));
  expect(await client.get('/search')).toMatchObject({
    status: 429,
    headers: { 'x-seen': 'yes' },
    body: { success: false },
  });
  expect((await client.get('/free')).headers).not.toHaveProperty('ratelimit-limit');
});

test('limiter.peek takes the request', async () => {
  const limit = rateLimiter(kit.options({ key: (req) => req.query.user, limit: (req) => Number(req.query.limit) }));
  const app = Fastify().addHook('onRequest', limit);
  const client = await clientOf(app.get('/', (req) => limit.limiter.peek(req)));
  expect((await client.get('/?user=ann&limit=7')).body).toMatchObject({ key: 'ann', limit: 7, remaining: 6 });
});

test('loginLimiter reads the parsed body, and counts only failures', async () => {
  const preHandler = loginLimiter(kit.options({ username: (req) => req.body.name, limit: 2 }));
  const logIn = (req, reply) => reply.code(req.body.name === 'bob' ? 200 : 401).send();
  const client = await clientOf(Fastify().post('/', { preHandler }, logIn));
  const names = ['bob', 'bob', 'bob', 'ann', 'Ann', 'ANN'];
  expect(await statuses(6, (n) => client.post('/').send({ name: names[n] }))).toEqual([200, 200, 200, 401, 401, 429]);
});
