import { clientFor, holder, statuses } from '../support/app';
import { onEveryStore } from '../support/stores';
import { until } from '../support/until';

const ADDRESS = '127.0.0.1';
const login = (req, res) => res.sendStatus(req.query.password === 'right' ? 200 : 401);

onEveryStore((kit) => {
  const remainingBecomes = (middleware, key, remaining) =>
    until(async () => (await middleware.limiter.peek(key)).remaining === remaining);

  async function atOnce(count, password) {
    const middleware = kit.middleware({ limit: 3, count: 'failed' });
    const hold = holder();
    const client = await clientFor(middleware, hold, login);
    let answered = 0;
    const responses = Array.from({ length: count }, () =>
      client
        .get('/')
        .query({ password })
        .then(() => answered++),
    );
    await until(() => answered + hold.held.length === count);
    for (const { next } of hold.held) next();
    await Promise.all(responses);
    return { middleware, reached: hold.held.length };
  }

  test('of 12 parallel guesses, 3 reach the handler', async () => {
    const { middleware, reached } = await atOnce(12, 'wrong');
    expect(reached).toBe(3);
    expect(await middleware.limiter.peek(ADDRESS)).toMatchObject({ allowed: false });
  });

  test('parallel successes leave no lock-out', async () => {
    const { middleware } = await atOnce(6, 'right');
    await remainingBecomes(middleware, ADDRESS, 3);
    expect(await middleware.limiter.consume(ADDRESS)).toMatchObject({ allowed: true });
  });

  test.each([
    ['failed', 8],
    ['successful', 9],
    [(_req, res) => res.statusCode === 401, 8],
    [() => Promise.reject(new Error('no')), 7],
  ])('count: %s', async (count, remaining) => {
    const middleware = kit.middleware({ limit: 10, count });
    const client = await clientFor(middleware, login);
    await statuses(3, (i) => client.get('/').query({ password: i === 1 ? 'right' : 'wrong' }));
    await remainingBecomes(middleware, ADDRESS, remaining);
    expect(await middleware.limiter.peek(ADDRESS)).toMatchObject({ remaining });
  });

  test.each(['failed', (_req, res) => res.statusCode >= 400])(
    'an aborted request stays charged under count: %s',
    async (count) => {
      const middleware = kit.middleware({ rules: [{ limit: 3 }, { concurrency: 9 }], count });
      const hold = holder();
      const pending = (await clientFor(middleware, hold)).get('/');
      pending.end(() => {});
      await until(() => hold.held.length === 1);
      pending.abort();
      await until(() => hold.held[0].res.destroyed);
      hold.held[0].res.end();
      await until(async () => (await middleware.limiter.peek(ADDRESS)).rules[1].remaining === 9);
      expect(await middleware.limiter.peek(ADDRESS)).toMatchObject({ remaining: 2 });
    },
  );

  test('a response that ends after its window gives the next window nothing', async () => {
    const middleware = kit.middleware({ limit: 2, count: 'failed' });
    const hold = holder();
    const slow = (await clientFor(middleware, hold)).get('/').then();
    await until(() => hold.held.length === 1);
    kit.clock.advance(60_000);
    await middleware.limiter.consume(ADDRESS, 2);
    hold.held[0].next();
    await slow;
    expect(await middleware.limiter.consume(ADDRESS)).toMatchObject({ allowed: false });
  });

  test("a success resets the user's count, but is no way to clear the address's", async () => {
    const rules = [
      { name: 'user', limit: 3, key: (req) => req.query.user },
      { name: 'address', limit: 5 },
    ];
    const middleware = kit.middleware({ rules, count: 'failed', resetOnSuccess: true });
    const client = await clientFor(middleware, login);
    await statuses(3, (i) => client.get('/').query({ user: 'ann', password: i === 2 ? 'right' : 'wrong' }));
    await remainingBecomes(middleware, 'ann', 3);
    await remainingBecomes(middleware, ADDRESS, 3);
    expect(await statuses(4, (i) => client.get('/').query({ user: `victim${i}` }))).toEqual([401, 401, 401, 429]);
  });

  test('a failure that `count` tells by something other than its status resets nothing', async () => {
    const count = (req) => req.query.password !== 'right';
    const middleware = kit.middleware({ limit: 3, count, resetOnSuccess: true });
    const client = await clientFor(middleware, (_req, res) => res.redirect('/'));
    await statuses(3, (i) => client.get('/').query({ password: i === 2 ? 'right' : 'wrong' }));
    await remainingBecomes(middleware, ADDRESS, 3);
    expect(await statuses(4, () => client.get('/'))).toEqual([302, 302, 302, 429]);
  });

  test('a success resets the address where that is all that is counted', async () => {
    const middleware = kit.middleware({ limit: 3, resetOnSuccess: true });
    const client = await clientFor(middleware, login);
    await statuses(3, (i) => client.get('/').query({ password: i === 2 ? 'right' : 'wrong' }));
    await remainingBecomes(middleware, ADDRESS, 3);
    expect(await statuses(4, () => client.get('/'))).toEqual([401, 401, 401, 429]);
  });
});
