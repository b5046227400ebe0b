import { clientFor, statuses } from '../support/app';
import { lambdaFor } from '../support/lambda';
import { onEveryStore, useLimiters } from '../support/stores';

const ADDRESS = '127.0.0.1';
const PREFLIGHT = { Origin: 'https://app.example', 'Access-Control-Request-Method': 'POST' };
const preflight = (client) => client.options('/').set(PREFLIGHT);

describe('an OPTIONS request', () => {
  const kit = useLimiters();

  test.each([
    ['no Origin', (client) => preflight(client).unset('Origin')],
    ['no requested method', (client) => preflight(client).unset('Access-Control-Request-Method')],
    ['a JSON body', (client) => preflight(client).send({ query: 'work' })],
    ['a chunked body', (client) => preflight(client).set('Transfer-Encoding', 'chunked')],
    ['a token', (client) => preflight(client).set('Authorization', 'Bearer tok')],
    ['a cookie', (client) => preflight(client).set('Cookie', 'session=1')],
    ['the key header', (client) => preflight(client).set('X-Token', 'tok')],
    ['an API key that a function may read', (client) => preflight(client).set('X-API-Key', 'tok')],
  ])('with %s is an ordinary request', async (_name, send) => {
    const client = await clientFor(kit.middleware({ limit: 2, key: { header: 'x-token' } }));
    expect(await statuses(3, () => send(client))).toEqual([200, 200, 429]);
  });

  test('with Content-Length: 0, as a proxy may add, is still a preflight', async () => {
    const client = await clientFor(kit.middleware({ limit: 1 }));
    expect(await statuses(3, () => preflight(client).set('Content-Length', '0'))).toEqual([200, 200, 200]);
    await client.post('/').expect(200);
  });

  test('is a preflight under serverless-http, which adds a length of its own', async () => {
    const send = lambdaFor(kit.middleware({ limit: 1 }));
    expect(await statuses(3, () => send({ method: 'OPTIONS', headers: PREFLIGHT }))).toEqual([200, 200, 200]);
  });

  const needsUser = (req) => req.user.limit;
  test.each([
    ['limit', { limit: needsUser }],
    ['rules', { rules: (req) => [{ name: 'api', limit: needsUser(req) }] }],
  ])('that is a preflight gets 1,000 a minute where a `%s` function needs a user', async (_name, options) => {
    const client = await clientFor(kit.middleware(options));
    expect((await preflight(client).expect(200)).headers['ratelimit-policy']).toBe('1000;w=60');
  });

  test('that is a preflight does not reach a `key`, `cost` or `plan` function', async () => {
    const client = await clientFor(
      kit.middleware({ key: needsUser, cost: needsUser, plan: needsUser, plans: { free: [1, 60] } }),
    );
    await preflight(client).expect(200);
  });
});

onEveryStore((kit) => {
  test('a spent and banned client cannot pass its requests off as preflights', async () => {
    const client = await clientFor(kit.middleware({ key: 'auth', limit: 1, ban: { after: 1, for: '1h' } }));
    expect(await statuses(2, () => client.post('/').set('Authorization', 'Bearer tok'))).toEqual([200, 429]);
    kit.clock.advance(60_000);
    await preflight(client).set('Authorization', 'Bearer tok').send({ query: 'work' }).expect(429);
  });

  test('an address that has earned a ban gets no preflights until it ends', async () => {
    const client = await clientFor(kit.middleware({ limit: 1, ban: { after: 2, for: '1h' } }));
    await statuses(2, () => client.post('/'));
    await preflight(client).expect(200);
    await client.post('/').expect(429);
    await preflight(client).expect(429).expect('Retry-After', '3600');
    kit.clock.advance(3_600_000);
    await preflight(client).expect(200);
  });

  test.each([
    ['one rule', { limit: 5 }],
    ['a credential key', { key: 'auth' }],
    ['plans', { plan: () => 'free', plans: { free: [1, 60], pro: [9, 60] } }],
    ['a rules function', { rules: () => [{ name: 'api', limit: 5 }] }],
  ])('an address that was banned by hand gets no preflights, with %s', async (_name, options) => {
    const middleware = kit.middleware(options);
    const client = await clientFor(middleware);
    await middleware.limiter.ban(ADDRESS, '1h');
    await preflight(client).expect(429);
    await middleware.limiter.unban(ADDRESS);
    await preflight(client).expect(200);
  });
});
