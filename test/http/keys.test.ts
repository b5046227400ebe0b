import { clientFor, statuses } from '../support/app';
import { onEveryStore, useLimiters } from '../support/stores';

const byUser = (req) => req.query.user;

describe('keys', () => {
  const kit = useLimiters();

  test('every spelling of a credential is one hashed key', async () => {
    const client = await clientFor(kit.middleware({ key: 'auth' }));
    const keyOf = async (value) => (await client.get('/').set('Authorization', value)).body.key;
    const key = await keyOf('Bearer secret');
    expect(key).toMatch(/^#[\w-]{22}$/);
    expect([await keyOf('bearer secret'), await keyOf('BEARER \t secret ')]).toEqual([key, key]);
    expect([await keyOf('Bearer Secret'), await keyOf('Basic secret')]).not.toContain(key);
  });

  test.each([['auth'], [{ header: 'X-API-Key' }], [byUser]])('%j falls back to the address', async (key) => {
    const client = await clientFor(kit.middleware({ key }));
    expect((await client.get('/?user=').set('x-api-key', ' ')).body.key).toBe('127.0.0.1');
  });

  test.each([
    ['2001:db8::1', 1],
    ['::ffff:192.0.2.1', 0],
    ['2001:db8::/56', 0],
    ['ab:12', 0],
  ])('a function that returns %s gets %i warnings of whole IPv6 networks', async (text, warnings) => {
    const client = await clientFor(kit.middleware({ key: () => text }));
    await statuses(2, () => client.get('/'));
    expect(kit.warnings).toEqual(Array(warnings).fill(expect.stringContaining('IPv6')));
  });

  test('where each IPv6 address is a client anyway, a function may return one', async () => {
    const client = await clientFor(kit.middleware({ key: () => '2001:db8::1', ipv6Subnet: 128 }));
    await client.get('/');
    expect(kit.warnings).toEqual([]);
  });

  test('keys of different kinds never collide', async () => {
    const settings = ['auth', { header: 'x-a' }, { header: 'x-b' }, byUser, 'ip', [byUser, 'ip']];
    const keys = [];
    for (const key of settings) {
      const client = await clientFor(kit.middleware({ key }));
      const value = '127.0.0.1';
      keys.push(
        (await client.get(`/?user=${value}`).set({ authorization: value, 'x-a': value, 'x-b': value })).body.key,
      );
    }
    const impostor = await clientFor(kit.middleware({ key: byUser }));
    for (const user of [...keys]) keys.push((await impostor.get('/').query({ user })).body.key);
    // The impostor who names the address is the one that the function has already counted.
    expect(new Set(keys).size).toBe(keys.length - 1);
  });

  test('the parts of an array key never run together', async () => {
    const client = await clientFor(kit.middleware({ limit: 1, key: [(req) => req.query.a, (req) => req.query.b] }));
    const pairs = [
      ['x y', 'z'],
      ['x', 'y z'],
      ['x:y', 'z'],
      ['x', 'y:z'],
      ['xy', 'z'],
      ['x', 'yz'],
    ];
    for (const [a, b] of pairs) expect(await statuses(2, () => client.get('/').query({ a, b }))).toEqual([200, 429]);
  });

  describe('.limiter takes a client as an operator knows it', () => {
    const ADDRESS = '2001:db8:1:100::1';

    test.each([
      ['ip', '2001:DB8:1:1ff::2'],
      ['ip', '2001:db8:1:100::/56'],
      ['auth', 'secret'],
      ['auth', 'bearer secret'],
      [{ header: 'x-api-key' }, 'key1'],
      [{ header: 'x-absent' }, ADDRESS],
      [byUser, 42],
      [() => undefined, ADDRESS],
      [() => '192.0.2.1', '192.0.2.1'],
      [() => '#odd', '#odd'],
      [
        [byUser, 'ip'],
        ['42', ADDRESS],
      ],
    ])('case %#', async (key, known) => {
      const middleware = kit.middleware({ key, trustProxy: 1, methods: { GET: [9, 60], POST: [1, 60] } });
      const client = await clientFor(middleware);
      const send = () =>
        client
          .post('/?user=42')
          .set({ 'x-forwarded-for': ADDRESS, authorization: 'Bearer secret', 'x-api-key': 'key1' });
      const { body } = await send();
      expect(await middleware.limiter.peek(known)).toMatchObject({ remaining: 0, key: body.key });
      expect(await middleware.limiter.peek(known, { method: 'get' })).toMatchObject({ remaining: 9 });
      await middleware.limiter.reset(known);
      expect((await send()).status).toBe(200);
      await middleware.limiter.reset(body.key);
      expect(await statuses(2, send)).toEqual([200, 429]);
    });

    test('and says so when it cannot be one', async () => {
      const { limiter } = kit.middleware({ key: [byUser, 'ip'] });
      await expect(limiter.reset('42')).rejects.toThrow('a list of its 2 parts');
    });
  });
});

onEveryStore((kit) => {
  describe('invented credentials', () => {
    const options = { name: 'api', key: 'auth', limit: 50, window: '1h', credentialsPerIp: 3, trustProxy: 1 };
    const as = (client, token, address = '192.0.2.1') =>
      client.get('/').set({ authorization: `Bearer ${token}`, 'x-forwarded-for': address });

    test('are capped for each address, while those already seen go on working', async () => {
      const client = await clientFor(kit.middleware(options));
      expect(await statuses(5, (i) => as(client, i))).toEqual([200, 200, 200, 429, 429]);
      expect((await as(client, 4)).body.message).toContain('3 new credentials per minute');
      expect((await as(client, 0)).body).toMatchObject({ remaining: 48, rules: [{ name: 'api' }] });
      expect((await as(client, 3, '192.0.2.2')).body.remaining).toBe(49);
      kit.clock.advance(60_000);
      expect((await as(client, 4)).status).toBe(200);
    });

    test('one that another process has seen works too', async () => {
      const [first, second] = [await clientFor(kit.middleware(options)), await clientFor(kit.middleware(options))];
      await statuses(3, (i) => as(first, i));
      expect(await statuses(4, (i) => as(second, i))).toEqual([200, 200, 200, 429]);
    });

    test('sending each twice at once is no way round', async () => {
      const client = await clientFor(kit.middleware({ ...options, limit: 1 }));
      const responses = await Promise.all(Array.from({ length: 40 }, (_, i) => as(client, i >> 1)));
      expect(responses.filter(({ status }) => status === 200).length).toBeLessThanOrEqual(3);
    });

    test('parallel first requests of one credential count as one', async () => {
      const client = await clientFor(kit.middleware(options));
      const responses = await Promise.all(Array.from({ length: 20 }, () => as(client, 'busy')));
      expect(responses.filter(({ status }) => status !== 200)).toEqual([]);
      kit.clock.advance(1000);
      expect(await statuses(3, (i) => as(client, i))).toEqual([200, 200, 429]);
    });

    test('one credential is new only once, whatever the rest of an array key is', async () => {
      const client = await clientFor(kit.middleware({ ...options, key: ['auth', (req) => req.query.item] }));
      expect(await statuses(5, (i) => as(client, 'ann').query({ item: i }))).toEqual(Array(5).fill(200));
      expect(await statuses(3, (i) => as(client, i))).toEqual([200, 200, 429]);
    });

    test('are not capped under credentialsPerIp: false', async () => {
      const client = await clientFor(kit.middleware({ ...options, credentialsPerIp: false }));
      expect(await statuses(5, (i) => as(client, i))).toEqual(Array(5).fill(200));
    });
  });
});
