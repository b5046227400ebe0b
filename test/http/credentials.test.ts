import { createHmac } from 'node:crypto';
import basicAuth from 'basic-auth';
import { clientFor, holder, statuses } from '../support/app';
import { lambdaFor } from '../support/lambda';
import { onEveryStore, useLimiters } from '../support/stores';
import { until } from '../support/until';

const base64 = (text) => Buffer.from(text).toString('base64');

describe("key: 'auth'", () => {
  const kit = useLimiters();

  async function keysOf(values) {
    const client = await clientFor(kit.middleware({ key: 'auth', limit: 1000 }));
    const keys = [];
    for (const value of values) keys.push((await client.get('/').set('Authorization', value).expect(200)).body.key);
    return new Set(keys);
  }

  test('more and more padding after a Basic credential buys no quota', async () => {
    const client = await clientFor(kit.middleware({ key: 'auth', limit: 3 }));
    const send = (i) => client.get('/').set('Authorization', `Basic ${base64('ann:pass1')}${'='.repeat(i)}`);
    expect(await statuses(5, send)).toEqual([200, 200, 200, 429, 429]);
  });

  test('every spelling that basic-auth reads as one user and password is one key', async () => {
    const clean = base64('ann:p?>~~~');
    const spellings = [
      `Basic ${clean}`,
      `bAsIc    ${clean}`,
      `Basic ${clean.replaceAll('=', '')}`,
      `Basic ${clean}=====`,
      `Basic ${clean.replaceAll('+', '-').replaceAll('/', '_')}`,
      // A decoder skips letters that are not base64, and the spare bits of the last one.
      `Basic ${clean.slice(0, 4)}.~.${clean.slice(4)}`,
      `Basic ${clean.replace(/g==$/, 'h==')}`,
    ];
    expect(new Set(spellings).size).toBe(spellings.length);
    for (const spelling of spellings) expect(basicAuth.parse(spelling)).toEqual({ name: 'ann', pass: 'p?>~~~' });
    expect((await keysOf(spellings)).size).toBe(1);
  });

  test.each([
    ['words after Basic', [`Basic ${base64('ann:pw')}`, `Basic ${base64('ann:pw')} 1`, `Basic ${base64('ann:pw')} 2`]],
    ['a second colon', [`Basic ${base64('ann:pw')}`, `Basic ${base64('ann:pw:1')}`, `Basic ${base64('ann:pw:2')}`]],
    ['words after a token', ['Bearer tok', 'Bearer tok 1', 'Bearer tok 2', 'Bearer tok\t3', 'Bearer  tok  x y']],
    ['a list after a token', ['Bearer tok', 'Bearer tok, Bearer 1', 'Bearer tok,2', 'Bearer tok;3']],
    ['quotes', ['Bearer tok', 'Bearer "tok"', "Bearer 'tok'"]],
    ['surplus padding', ['Bearer tok=', 'Bearer tok===', 'Bearer tok====']],
    ["any scheme, for an app that takes split(' ')[1]", ['Bearer tok', 'tok', 'x1 tok', 'x2 tok', 'Bearerr tok 1']],
    ['parameters after a token', ['Token token="a"', 'Token token="a", n=1', 'Token token = "a"; n=2']],
    ['parameters after a bare token', ['Token token=a', 'Token token=a, n=1', 'Token token=a\tn=2']],
    ['words after another scheme', ['Token tok', 'token tok 1', 'TOKEN tok 2']],
  ])('%s: one key', async (_name, values) => {
    expect((await keysOf(values)).size).toBe(1);
  });

  test("the spare bits of a JWT's signature make no new key", async () => {
    const signature = createHmac('sha256', 'secret').update('e30.e30').digest();
    const stem = signature.toString('base64url').slice(0, -1);
    const spellings = [...'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_']
      .map((last) => stem + last)
      .filter((text) => Buffer.from(text, 'base64url').equals(signature));
    expect(spellings).toHaveLength(4);
    expect((await keysOf(spellings.map((text) => `Bearer eyJhbGciOiJIUzI1NiJ9.e30.${text}`))).size).toBe(1);
  });

  test.each([
    ['tokens', ['Bearer tok', 'Bearer Tok', 'Bearer tok1', 'Bearer tok.1', 'Bearer a=b', 'Bearer a=c']],
    ['users and passwords', ['ann:a', 'ann:b', 'bob:a', 'sk_1:', 'sk_2:', ':a', ':b'].map((x) => `Basic ${base64(x)}`)],
    ['API keys sent as Basic with no encoding', ['Basic key-one', 'Basic key-onf', 'Basic ÿ1', 'Basic ÿ2']],
    ['Digest users', ['Digest realm="api", username="ann"', 'Digest realm="api", username="bob"']],
    ['OAuth 1 tokens', ['a', 'b'].map((token) => `OAuth oauth_consumer_key="app", oauth_token="${token}"`)],
    ['Rails tokens', ['Token token="a"', 'Token token="b"', 'Token token=c', 'Bearer token="a"', 'Bearer token="b"']],
    ['AWS keys', ['A', 'B'].map((id) => `AWS4-HMAC-SHA256 Credential=${id}/20300107/s3, Signature=00`)],
  ])('different %s never share a key', async (_name, values) => {
    expect((await keysOf(values)).size).toBe(values.length);
  });

  test('reset takes any spelling', async () => {
    const middleware = kit.middleware({ key: 'auth', limit: 1 });
    const client = await clientFor(middleware);
    const send = () => client.get('/').set('Authorization', 'Bearer tok 1');
    expect(await statuses(2, send)).toEqual([200, 429]);
    await middleware.limiter.reset('tok');
    expect(await statuses(2, send)).toEqual([200, 429]);
  });
});

const authenticate = (req, res) => res.sendStatus(req.get('authorization').includes('real') ? 200 : 401);
const count = (list, status) => list.filter((each) => each === status).length;

describe('by default, one address', () => {
  const kit = useLimiters();
  const sender = (...handlers) => {
    const send = lambdaFor(...handlers);
    return (token, address?) => send({ headers: { authorization: `Bearer ${token}`, 'x-api-key': token }, address });
  };

  test.each([['auth'], [{ header: 'x-api-key' }]])(
    'may bring 2,000 real credentials a minute under %j',
    async (key) => {
      const send = sender(kit.middleware({ key }), authenticate);
      expect(count(await statuses(2000, (i) => send(`real${i}`)), 200)).toBe(2000);
    },
  );

  test('may bring 2,500 invented credentials a minute that the app never checks, and no more', async () => {
    const send = sender(kit.middleware({ key: 'auth' }), (_req, res) => res.end());
    expect(count(await statuses(2510, (i) => send(`invented${i}`)), 200)).toBe(2500);
    expect((await send('other', '192.0.2.2')).status).toBe(200);
    kit.clock.advance(60_000);
    expect((await send('later')).status).toBe(200);
  });

  test('gains nothing from a window shorter than a minute', async () => {
    const send = sender(kit.middleware({ key: 'auth', window: '1s' }), authenticate);
    const seen = await statuses(150, (i) => {
      kit.clock.advance(100);
      return send(`invented${i}`);
    });
    expect(count(seen, 401)).toBeLessThanOrEqual(105);
  });

  test('is not stopped by one expired token that is sent again and again', async () => {
    const send = sender(kit.middleware({ key: 'auth', limit: 1000 }), authenticate);
    expect(count(await statuses(150, () => send('expired')), 401)).toBe(150);
    expect((await send('real')).status).toBe(200);
  });

  test('cannot dodge the count of 401s by hanging up first', async () => {
    const hold = holder();
    const client = await clientFor(kit.middleware({ key: 'auth' }), hold, authenticate);
    for (let i = 0; i < 110; i += 10) {
      const pending = Array.from({ length: 10 }, (_, j) => client.get('/').set('authorization', `Bearer x${i + j}`));
      let refused = 0;
      for (const request of pending) request.end((_error, response) => response && refused++);
      await until(() => hold.held.length + refused === 10);
      for (const request of pending) request.abort();
      await until(() => hold.held.every(({ res }) => res.destroyed));
      for (const { next } of hold.held.splice(0)) next();
    }
    const last = client.get('/').set('authorization', 'Bearer last');
    let status;
    last.end((_error, response) => {
      status = response?.status;
    });
    await until(() => status || hold.held.length > 0);
    expect(status).toBe(429);
  });
});

onEveryStore((kit) => {
  const processWith = (options = {}) => {
    const send = lambdaFor(kit.middleware({ name: 'api', key: 'auth', ...options }), authenticate);
    return (token, address?) => send({ headers: { authorization: `Bearer ${token}` }, address });
  };

  test('300 regular users behind one address all pass just after a deploy', async () => {
    const before = processWith({ window: '1s' });
    expect(count(await statuses(300, (i) => before(`real${i}`)), 200)).toBe(300);
    kit.clock.advance(5000);
    const after = processWith({ window: '1s' });
    const responses = await Promise.all(Array.from({ length: 300 }, (_, i) => after(`real${i}`)));
    expect(responses.filter(({ status }) => status !== 200)).toEqual([]);
  });

  test('credentials that get a 401 stop at about 100, while known users and other addresses go on', async () => {
    const send = processWith();
    await send('real');
    const seen = await statuses(130, (i) => send(`invented${i}`));
    expect(count(seen, 401)).toBeGreaterThanOrEqual(100);
    expect(count(seen, 401)).toBeLessThanOrEqual(105);
    expect(seen.at(-1)).toBe(429);
    expect((await send('real')).status).toBe(200);
    expect((await send('invented', '192.0.2.2')).status).toBe(401);
    kit.clock.advance(60_000);
    expect((await send('real2')).status).toBe(200);
  });

  test('an explicit credentialsPerIp counts real credentials too', async () => {
    const send = processWith({ credentialsPerIp: 100 });
    expect(count(await statuses(110, (i) => send(`real${i}`)), 200)).toBe(100);
  });

  test('an explicit credentialsPerIp is not cut short by 401s', async () => {
    const send = processWith({ credentialsPerIp: 120 });
    expect(count(await statuses(130, (i) => send(`invented${i}`)), 401)).toBe(120);
  });
});
