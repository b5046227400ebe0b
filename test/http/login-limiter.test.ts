import express from 'express';
import { loginLimiter } from 'express-weir';
import { holder, statuses } from '../support/app';
import { lambdaFor } from '../support/lambda';
import { onEveryStore, useLimiters } from '../support/stores';
import { until } from '../support/until';

const MINUTE = 60_000;
const HOME = '192.0.2.1';
const STRANGER = '203.0.113.9';
const checkPassword = (req, res) => res.sendStatus(req.body?.password === 'right' ? 200 : 401);
const count = (list, status) => list.filter((each) => each === status).length;

/** Gives a function that tries to log in, and waits until the limiter has dealt with the response. */
function formBehind(...handlers) {
  const send = lambdaFor(express.json(), ...handlers);
  const { limiter } = handlers.find((handler) => handler.limiter);
  return async (username, password = 'wrong', address = HOME) => {
    const response = await send({ method: 'POST', body: { username, password }, address });
    await new Promise(setImmediate);
    await limiter.peek(address).catch(() => {});
    return response;
  };
}

function useLogins(kit) {
  return (options = {}, ...handlers) => {
    const middleware = kit.middleware({ username: (req) => req.body?.username, ...options }, loginLimiter);
    return Object.assign(formBehind(middleware, ...handlers, checkPassword), { limiter: middleware.limiter });
  };
}

onEveryStore((kit, store) => {
  const loginWith = useLogins(kit);

  describe('loginLimiter', () => {
    test('allows 5 failures in 15 minutes for a name from one address', async () => {
      const login = loginWith();
      expect(await statuses(6, () => login('ann'))).toEqual([401, 401, 401, 401, 401, 429]);
      expect(await login('ann', 'right')).toMatchObject({ status: 429, headers: { 'retry-after': '900' } });
      kit.clock.advance(15 * MINUTE);
      expect((await login('ann', 'right')).status).toBe(200);
    });

    test('a name of over 1,024 characters gets a 400, and counts under its address', async () => {
      const login = loginWith({ perAddress: [4, '15m'] });
      expect((await login('😀'.repeat(1024))).status).toBe(401);
      const accents = `a${'\u0301'.repeat(24_000)}${'\u0316'.repeat(24_000)}`;
      for (const name of [accents, 'ann'.padEnd(1025), '\n'.repeat(1025)]) {
        const message = expect.stringContaining('at most 1,024 characters');
        expect(await login(name, 'right')).toMatchObject({ status: 400, body: { message } });
      }
      expect((await login(accents)).status).toBe(429);
      expect((await login('ann', 'right', STRANGER)).status).toBe(200);
    });

    test("a stranger's failures do not lock the owner out, nor one colleague's the office", async () => {
      const login = loginWith();
      await statuses(8, () => login('ann', 'wrong', STRANGER));
      expect((await login('ann', 'right')).status).toBe(200);
      expect((await login('bob', 'right', STRANGER)).status).toBe(200);
    });

    test('allows 50 failures in 15 minutes for an address, and a success does not clear them', async () => {
      const login = loginWith();
      const seen = await statuses(70, (i) => (i % 10 === 0 ? login('mallory', 'right') : login(`victim${i}`)));
      expect(count(seen, 401)).toBe(50);
      expect((await login('victim')).headers['retry-after']).toBe('900');
    });

    test('of 20 parallel guesses, 5 reach the handler', async () => {
      const hold = holder();
      const login = loginWith({}, hold);
      let answered = 0;
      const responses = Array.from({ length: 20 }, () => login('ann').then(() => answered++));
      await until(() => answered + hold.held.length === 20);
      expect(hold.held).toHaveLength(5);
      for (const { next } of hold.held) next();
      await Promise.all(responses);
    });

    test('parallel right passwords leave no lockout behind', async () => {
      const hold = holder();
      const login = loginWith({ limit: 2, lockout: '1h' }, (req, res, next) =>
        hold.held.length < 2 ? hold(req, res, next) : next(),
      );
      const first = [login('ann', 'right'), login('ann', 'right')];
      await until(() => hold.held.length === 2);
      expect((await login('ann', 'right')).status).toBe(429);
      for (const { next } of hold.held) next();
      await Promise.all(first);
      expect((await login('ann', 'right')).status).toBe(200);
    });

    test('`lockout` ends in a fresh start', async () => {
      const login = loginWith({ limit: 10, window: '90d', lockout: '1h' });
      expect(count(await statuses(10, () => login('ann')), 401)).toBe(10);
      expect((await login('ann')).headers['retry-after']).toBe('3600');
      kit.clock.advance(60 * MINUTE);
      expect(count(await statuses(12, () => login('ann')), 401)).toBe(10);
    });

    test.each([5, 6])(
      'after %i wrong passwords, reset takes any spelling of the name and lets its owner in',
      async (attempts) => {
        const login = loginWith({ perName: [5, '1d'] });
        await statuses(attempts, () => login('ann'));
        await login.limiter.reset(' ÁNN');
        expect((await login('ann', 'right')).status).toBe(200);
      },
    );

    test.each([['ann'], ['Zoë'], [`${'a'.repeat(70)}@example.com`]])(
      'the lockout of %s is listed, and lifted by its key or its name',
      async (name) => {
        const login = loginWith({ limit: 1, lockout: '1h' });
        await statuses(2, () => login(name));
        const [{ key }] = await login.limiter.bans();
        await login.limiter.unban(key);
        expect(await statuses(2, () => login(name))).toEqual([401, 429]);
        await login.limiter.unban(name);
        expect((await login(name)).status).toBe(401);
      },
    );

    test('a ban on a name holds for every spelling and address', async () => {
      const login = loginWith();
      await login.limiter.ban('Ann', '1h');
      expect((await login('ánn', 'right', STRANGER)).status).toBe(429);
      expect((await login('bob', 'right', STRANGER)).status).toBe(200);
    });

    if (store !== 'memory')
      test('reset(name) works from another process, though the limiter has no name', async () => {
        const [first, second] = [0, 1].map(() => {
          let middleware;
          jest.isolateModules(() => {
            middleware = kit.middleware({ username: (req) => req.body.username }, require('express-weir').loginLimiter);
          });
          return middleware;
        });
        const login = formBehind(first, checkPassword);
        expect((await statuses(6, () => login('ann'))).at(-1)).toBe(429);
        await first.limiter.close();
        await second.limiter.reset('Ann');
        expect((await formBehind(second, checkPassword)('ann', 'right')).status).toBe(200);
      });

    test('a ban on a name is one ban, however many addresses have tried it', async () => {
      const login = loginWith({ perName: false });
      await statuses(20, (i) => login('ann', 'wrong', `10.0.0.${i}`));
      await login.limiter.ban('Ann', '1h');
      expect(await login.limiter.bans()).toMatchObject([{ key: 'ann' }]);
      expect((await login('ann', 'right')).status).toBe(429);
    });

    test('a name that looks like an address does not count against that address', async () => {
      const login = loginWith({ perName: [3, '1d'] });
      await statuses(4, () => login(HOME, 'wrong', STRANGER));
      expect((await login(undefined, 'right')).status).toBe(200);
    });
  });

  describe('resetOnSuccess', () => {
    const byName = { name: 'user', limit: 5, key: (req) => req.body.username };

    test.each([
      ['req.ip', (req) => req.ip],
      ['the tenant', () => 'acme'],
      ['the address and the tenant', ['ip', () => 'acme']],
    ])("at the top level, the guesser's own logins do not clear a second rule keyed by %s", async (_name, key) => {
      const rules = [byName, { name: 'wide', limit: 10, key }];
      const login = formBehind(kit.middleware({ rules, count: 'failed', resetOnSuccess: true }), checkPassword);
      const seen = await statuses(50, (i) => (i % 5 === 0 ? login('mallory', 'right') : login(`victim${i}`)));
      expect(count(seen, 401)).toBe(10);
    });

    test.each([
      ['the address', 'ip'],
      ['req.ip', (req) => req.ip],
    ])('at the top level, it passes over a first rule keyed by %s', async (_name, key) => {
      const rules = [{ name: 'wide', limit: 10, key }, byName];
      const login = formBehind(kit.middleware({ rules, count: 'failed', resetOnSuccess: true }), checkPassword);
      const seen = await statuses(20, (i) => login('ann', i % 5 === 4 ? 'right' : 'wrong'));
      expect(count(seen, 401)).toBe(10);
    });

    test('at the top level, an account that is named like an address does not clear the next rule', async () => {
      const rules = [byName, { name: 'tenant', limit: 10, key: () => 'acme' }];
      const login = formBehind(kit.middleware({ rules, count: 'failed', resetOnSuccess: true }), checkPassword);
      const seen = await statuses(50, (i) => (i % 5 === 4 ? login(HOME, 'right') : login(`victim${i}`)));
      expect(count(seen, 401)).toBe(10);
    });

    test.each(['all', 'failed'])('on a rule, it clears that rule alone, under count: %s', async (counted) => {
      const rules = [byName, { name: 'address', limit: 9, resetOnSuccess: true }];
      const middleware = kit.middleware({ rules, count: counted });
      const login = formBehind(middleware, checkPassword);
      await statuses(3, (i) => login('ann', i === 2 ? 'right' : 'wrong'));
      expect((await login('bob')).headers['ratelimit-remaining']).toBe('4');
      expect((await middleware.limiter.peek('ann')).remaining).toBe(counted === 'all' ? 2 : 3);
      expect((await middleware.limiter.peek(HOME)).rules[1].remaining).toBe(8);
    });
  });
});

describe('loginLimiter', () => {
  const kit = useLimiters();
  const loginWith = useLogins(kit);

  test('allows 100 failures a day for a name from everywhere, and a success does not clear them', async () => {
    const login = loginWith();
    const seen = await statuses(130, (i) =>
      i % 10 === 0 ? login('ann', 'right') : login('ann', 'wrong', `10.0.0.${i}`),
    );
    expect(count(seen, 401)).toBe(100);
    expect((await login('ann', 'wrong', STRANGER)).headers['retry-after']).toBe('86400');
  });

  test('the owner of `Ann` cannot go on guessing at `ann` by logging in', async () => {
    const login = loginWith();
    const seen = await statuses(150, (i) => (i % 5 === 4 ? login('Ann', 'right') : login('ann')));
    expect(count(seen, 401)).toBeLessThanOrEqual(50);
  });

  test('a success clears the typos before it, and successes cost nothing', async () => {
    const login = loginWith({}, (req, _res, next) =>
      req.body.password === 'right' ? req.rateLimit.succeed().then(() => next()) : next(),
    );
    const seen = await statuses(50, (i) => login('ann', i % 5 === 4 ? 'right' : 'wrong'));
    expect(count(seen, 429)).toBe(0);
    expect(count(await statuses(60, () => login('ann', 'right')), 200)).toBe(60);
  });

  test("a guesser's refused attempts spend nothing of the name's or the address's", async () => {
    const login = loginWith({ perAddress: [6, '15m'], perName: [6, '1d'] });
    await statuses(20, () => login('ann', 'wrong', STRANGER));
    expect((await login('ann', 'right')).status).toBe(200);
    expect((await login('bob', 'right', STRANGER)).status).toBe(200);
  });

  test("a later limiter's refusal is no success, though its handler redirects", async () => {
    const skip = (req) => req.body.password !== 'refused';
    const login = loginWith(
      { limit: 2 },
      kit.middleware({ limit: 0, skip, handler: (_req, res) => res.redirect('/wait') }),
    );
    expect(await statuses(4, (i) => login('ann', i === 1 ? 'refused' : 'wrong'))).toEqual([401, 302, 401, 429]);
  });

  test.each([
    ['case and spaces', ['ann', 'Ann', 'ANN', ' ann', 'ann \t\r\n', 'ann\u00a0']],
    ['accents, composed or not', ['jose', 'josé', 'jose\u0301', 'JOSÉ', 'jösè']],
    ['wide and styled letters', ['fin', 'ｆｉｎ', 'ﬁn', '𝐟𝐢𝐧', 'ⓕⓘⓝ']],
    ['invisible characters', ['ann', 'a\u200bnn', 'an\u00adn', 'ann\ufe0f', '\ufeffann', 'a\u0001nn', 'ann\u0000']],
    ['sharp s', ['strasse', 'straße', 'STRAẞE', 'ſtraſſe', 'strase']],
    ['emoji', ['ann🙂', 'ann🚀', 'ann\ud800']],
    ['dotted and dotless i', ['ilk', 'İlk', 'ılk', 'ILK']],
    ['letters with a stroke', ['lodz', 'łódź', 'Łøđz']],
    ['joined letters', ['aeoe', 'æœ', 'ÆŒ']],
    ['final sigma', ['οδος', 'ΟΔΟΣ', 'οδόσ']],
    ['kana', ['たなか', 'タナカ', 'ﾀﾅｶ']],
    ['lists', ['ann', ['ann'], [['Ann']]]],
    ['digits', ['42', 42, '４２', '٤٢', '⁴²']],
    ['a long name', ['a'.repeat(512), 'Á'.repeat(512), `${'a'.repeat(512)}${' '.repeat(512)}`]],
  ])('spellings that differ in %s are one name', async (_name, spellings) => {
    const login = loginWith({ limit: 1 });
    const seen = await statuses(spellings.length, (i) => login(spellings[i]));
    expect(seen).toEqual([401, ...Array(spellings.length - 1).fill(429)]);
  });

  test('different names stay apart', async () => {
    const names = [
      'ann',
      'anna',
      'an',
      'ann1',
      'ann2',
      'a.nn',
      'ann@a.example',
      'ann@b.example',
      'анна',
      'инна',
      '李明',
      '李朋',
      '김민',
      '김만',
      'राम',
      'रमा',
      'undefined',
    ];
    const login = loginWith({ limit: 1 });
    expect(await statuses(names.length, (i) => login(names[i]))).toEqual(names.map(() => 401));
  });

  test.each([
    [undefined],
    [null],
    [''],
    ['  '],
    [true],
    [{ $ne: '' }],
    [[]],
    [{ toString: 'ann' }],
    [[{ toString: 1 }]],
  ])('a username of %j counts under the address alone', async (username) => {
    const login = loginWith({ perAddress: [8, '15m'], perName: [3, '1d'] });
    expect(count(await statuses(10, () => login(username, 'wrong', STRANGER)), 401)).toBe(8);
    expect((await login(username, 'right')).status).toBe(200);
    expect((await login('ann', 'right')).status).toBe(200);
  });

  test('a success with no username does not clear the address', async () => {
    const login = loginWith({ perAddress: [3, '15m'] });
    expect(count(await statuses(10, (i) => login(undefined, i % 2 ? 'right' : 'wrong')), 401)).toBe(3);
  });

  test('the refusal does not show a visitor the name of the rule', async () => {
    const login = formBehind(kit.middleware({ username: () => 'ann' }, loginLimiter), checkPassword);
    await statuses(5, () => login('ann'));
    expect((await login('ann')).body.message).toBe(
      'Rate limit exceeded: 5 requests per 15 minutes. Try again in 15 minutes.',
    );
  });

  test('mounted before the body parser, five typos lock nobody out', async () => {
    const middleware = kit.middleware({ username: (req) => req.fields?.username }, loginLimiter);
    const login = formBehind(middleware, checkPassword);
    expect(count(await statuses(6, () => login('ann')), 401)).toBe(6);
    expect((await login('bob', 'right', STRANGER)).status).toBe(200);
    expect(kit.warnings).toEqual([expect.stringContaining('after the body parser')]);
  });

  test('once a name has been found, requests with none are no cause for a warning', async () => {
    const login = loginWith();
    await statuses(9, (i) => login(i === 1 ? 'ann' : undefined));
    expect(kit.warnings).toEqual([]);
  });

  test('a name that looks like an IPv6 address is no cause for a warning', async () => {
    await loginWith()('2001:db8::1');
    expect(kit.warnings).toEqual([]);
  });

  test('`username` may be async, and is called once for a request', async () => {
    const username = jest.fn(async (req) => req.body.username);
    const login = loginWith({ username, limit: 1 });
    expect(await statuses(2, (i) => login(['ann', 'ANN'][i]))).toEqual([401, 429]);
    expect(username).toHaveBeenCalledTimes(2);
  });

  test('`count` says what a failure is', async () => {
    const redirect = (req, res) => res.redirect(req.body.password === 'right' ? '/home' : '/login');
    const login = loginWith({ limit: 2, count: (_req, res) => res.get('location') === '/login' }, redirect);
    const passwords = ['wrong', 'right', 'wrong', 'wrong', 'right'];
    expect(await statuses(5, (i) => login('ann', passwords[i]))).toEqual([302, 302, 302, 302, 429]);
  });

  test('a response that `count` lets off is not always a success', async () => {
    const validate = (req, res, next) => (req.body.password === '' ? res.sendStatus(400) : next());
    const login = loginWith({ limit: 2, count: (_req, res) => res.statusCode === 401 }, validate);
    expect(await statuses(4, (i) => login('ann', i === 1 ? '' : 'wrong'))).toEqual([401, 400, 401, 429]);
  });

  test.each([
    [{}, '"name-and-address";q=5;w=900, "address";q=50;w=900, "name";q=100;w=86400'],
    [
      { limit: 3, window: '1m', perAddress: [9, '1h'], perName: { limit: 7 } },
      '"name-and-address";q=3;w=60, "address";q=9;w=3600, "name";q=7;w=86400',
    ],
    [
      { perAddress: [9], perName: { name: undefined, limit: undefined, window: undefined, calendar: undefined } },
      '"name-and-address";q=5;w=900, "address";q=9;w=900, "name";q=100;w=86400',
    ],
    [{ perAddress: false, perName: false }, '"name-and-address";q=5;w=900'],
  ])('the rules of %j', async (options, policy) => {
    const login = loginWith({ headers: 'draft-8', ...options });
    expect((await login('ann')).headers['ratelimit-policy']).toBe(policy);
  });

  test.each([
    [{ username: 'email' }, /username/],
    [{ perName: [5, 900_000] }, /perName/],
    [{ perAddress: { max: 5 } }, /perAddress/],
    [{ perName: 100 }, /perName.*\[limit, window\]/],
    [{ count: 'successful' }, /`count`/],
    [{ window: 'soon' }, /`window`/],
    [{ key: 'auth' }, /`key`/],
    [{ rules: [{ limit: 1 }] }, /`rules`/],
  ])('%j is an error that names the option', (options, message) => {
    expect(() => loginWith(options)).toThrow(message);
  });
});
