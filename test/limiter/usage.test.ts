import express from 'express';
import fc from 'fast-check';
import { lambdaFor } from '../support/lambda';
import { SEED } from '../support/seed';
import { admitted, onEveryStore, useLimiters } from '../support/stores';
import { until } from '../support/until';
import { rowsOf } from '../support/usage';

const DAY = 86_400_000;
const at = (date) => Date.parse(`2030-${date}Z`.replace(/^([\d-]+)Z/, '$1T00:00Z'));
const [JANUARY, FEBRUARY, MARCH] = ['01-01', '02-01', '03-01'].map(at);
const MONTHLY = { name: 'monthly', limit: 10, calendar: 'month', soft: true };

onEveryStore((kit) => {
  const goTo = (date) => Object.assign(kit.clock, { now: at(date) });
  const monthly = (rule = {}, options = {}) =>
    kit.limiter({ name: 'api', rules: [{ ...MONTHLY, ...rule }], ...options });
  const ended = (limiter, options = {}) => rowsOf(limiter, { ended: true, ...options });
  const used = (rows) => rows.map((row) => row.used);

  describe('kept usage', () => {
    test('a period can be read while it runs, and for 62 days after its end', async () => {
      const limiter = monthly();
      await admitted(limiter, 'ann', 13);
      const row = {
        key: 'ann',
        plan: null,
        rule: 'monthly',
        start: JANUARY,
        end: FEBRUARY,
        used: 13,
        limit: 10,
        overage: 3,
      };
      expect([await rowsOf(limiter), await ended(limiter)]).toEqual([[row], []]);
      goTo('02-01');
      expect([await rowsOf(limiter), await ended(limiter)]).toEqual([[], [row]]);
      await limiter.consume('ann', 4);
      expect(await rowsOf(monthly())).toEqual([{ ...row, start: FEBRUARY, end: MARCH, used: 4, overage: 0 }]);
      kit.clock.now = FEBRUARY + 62 * DAY - 1;
      expect(used(await ended(limiter))).toEqual([13, 4]);
      kit.clock.advance(1);
      expect(used(await ended(limiter))).toEqual([4]);
    });

    test.each([
      [{ soft: false }, []],
      [{ keep: false }, []],
      [{ soft: false, keep: '1d' }, [10]],
      [{ soft: '1', keep: ' 1 Day ' }, [12]],
      [{ limit: Infinity }, [12]],
    ])('under %j, twelve requests leave %j', async (rule, expected) => {
      const limiter = monthly(rule);
      await admitted(limiter, 'ann', 12);
      expect(await rowsOf(limiter)).toMatchObject([{ start: JANUARY, end: FEBRUARY }]);
      goTo('02-01');
      expect(used(await ended(limiter))).toEqual(expected);
    });

    test('an export of ended periods warns if the rule keeps none', async () => {
      const rules = [MONTHLY, { name: 'daily', limit: 5, calendar: 'day' }];
      const limiter = kit.limiter({ name: 'api', rules });
      await Promise.all([ended(limiter), ended(limiter, { rule: 'monthly' }), rowsOf(limiter, { rule: 'daily' })]);
      expect(kit.warnings).toEqual([]);
      await ended(limiter, { rule: 'daily' });
      await ended(kit.limiter({ limit: 5, calendar: 'month' }));
      expect(kit.warnings).toEqual([
        expect.stringMatching(/the rule daily keeps no usage.*`soft: true`/),
        expect.stringContaining('no rule keeps its usage'),
      ]);
    });

    test('a request that another rule refuses is not in it, and leaves nothing', async () => {
      const limiter = kit.limiter({ rules: [MONTHLY, { name: 'all', limit: 3, window: '1h', key: () => 'everyone' }] });
      await admitted(limiter, 'ann', 5);
      await limiter.consume('bob');
      expect(await rowsOf(limiter)).toMatchObject([{ key: 'ann', used: 3 }]);
    });

    test.each([0, 2, 9])(
      'a cost that is settled at %i after the end goes to the period of its request',
      async (cost) => {
        const limiter = monthly();
        await limiter.consume('ann');
        const late = await limiter.consume('ann', 5);
        goTo('02-02');
        await limiter.consume('ann', 7);
        await late.settle(cost);
        expect((await limiter.consume('ann')).used).toBe(8);
        expect([used(await ended(limiter)), used(await rowsOf(limiter))]).toEqual([[1 + cost], [8]]);
      },
    );

    test('and it leaves the next period as it is', async () => {
      const limiter = monthly();
      const late = await limiter.consume('ann');
      goTo('02-02');
      await limiter.consume('ann', 7);
      const { checks, clients } = late.details.operation;
      // As the payment after an outage can: nothing for the count, and 4 for the month that is over.
      const charges = checks.map((check, i) => ({ ...check, cost: 4 * i, admittedAt: at('01-07'), isStale: true }));
      await limiter.amend({ step: 'charge', checks: charges, clients });
      expect([used(await ended(limiter)), used(await rowsOf(limiter))]).toEqual([[5], [7]]);
    });

    test('so does a cost that reserved nothing, between two other periods', async () => {
      const limiter = monthly();
      await limiter.consume('ann', 1);
      goTo('02-02');
      const late = await limiter.consume('ann', 0);
      goTo('03-02');
      await limiter.consume('ann', 3);
      await late.settle(2);
      goTo('04-01');
      expect(used(await ended(limiter))).toEqual([1, 2, 3]);
    });

    test("count: 'successful' keeps only the successes, even of a response that ends in the next period", async () => {
      const api = kit.middleware({ rules: [MONTHLY], count: 'successful' });
      const send = lambdaFor(api, (req, res) => {
        if (req.query.slow) goTo('02-01');
        res.sendStatus(Number(req.query.status));
      });
      for (const status of [200, 500, 200, 404]) await send({ query: { status } });
      await send({ query: { status: 500, slow: 1 } });
      await until(async () => used(await ended(api.limiter)).join() === '2');
      expect(await rowsOf(api.limiter)).toEqual([]);
    });

    test('it has the plan and the limit of the last request, and one row across an upgrade', async () => {
      let plan = 'free';
      const plans = {
        free: { ...MONTHLY, soft: false },
        pro: { ...MONTHLY, limit: 20 },
        big: { ...MONTHLY, limit: 25 },
      };
      const limiter = kit.limiter({ plans, plan: () => plan });
      await limiter.consume('ann', 8);
      plan = 'pro';
      const early = await limiter.consume('ann', 10);
      await limiter.consume('ann', 10, { plan: 'big' });
      await early.settle(12);
      expect(await rowsOf(limiter)).toMatchObject([{ plan: 'big', used: 30, limit: 25, overage: 5 }]);
      await limiter.override({ key: 'ann', limit: 4 });
      await limiter.consume('ann');
      goTo('02-01');
      await limiter.clearOverride({ key: 'ann' });
      expect(await ended(limiter)).toMatchObject([{ plan: 'pro', used: 31, limit: 20, overage: 11 }]);
    });

    test('an override is not in the row of a rule that keeps nothing either', async () => {
      const limiter = monthly({ keep: false });
      await limiter.override({ key: 'ann', limit: 1000 });
      await limiter.consume('ann', 13);
      expect(await rowsOf(limiter)).toMatchObject([{ used: 13, limit: 10, overage: 3 }]);
    });

    test('a client whose only request is given back leaves nothing', async () => {
      const limiter = monthly();
      await (await limiter.consume('ann', 3)).settle(0);
      const names = [];
      for await (const page of limiter.storage.records().states()) names.push(...page);
      expect(names).toEqual([]);
    });

    test('consume(key, 0) records a new plan and a new anchor, and spends nothing', async () => {
      let terms = { limit: 100 };
      const limiter = kit.limiter({ rules: () => [{ ...MONTHLY, ...terms }] });
      await limiter.consume('ann', 80);
      terms = { limit: 20, anchor: '2030-01-20' };
      await limiter.consume('ann', 0);
      goTo('01-20');
      expect(await ended(limiter)).toMatchObject([{ end: at('01-20'), used: 80, limit: 20, overage: 60 }]);
      expect((await limiter.peek('ann')).used).toBe(0);
    });

    const KEYS = ['Müller GmbH', '顧客 "7"\0', 'x'.repeat(76), '😀'.repeat(256), '192.0.2.7', '=1+1', '#ü'];

    test.each(['createLimiter', 'rateLimiter'])('in %s, a key comes back as the app gave it', async (kind) => {
      const api = kit.middleware({ rules: [MONTHLY], key: (req) => req.body.key });
      const send = lambdaFor(express.json(), api);
      const limiter = kind === 'rateLimiter' ? api.limiter : monthly();
      for (const key of [...KEYS, 'x'.repeat(257)])
        await (kind === 'rateLimiter' ? send({ method: 'POST', body: { key } }) : limiter.consume(key));
      goTo('02-01');
      const keys = (await ended(limiter)).map(({ key }) => key);
      expect(keys.filter((key) => !KEYS.includes(key))).toEqual([expect.stringMatching(/^~.{22}$/)]);
      expect(keys).toHaveLength(KEYS.length + 1);
      for (const key of KEYS.slice(0, -1)) expect(await ended(limiter, { key })).toMatchObject([{ key, used: 1 }]);
    });

    test('a credential stays hashed, and a preflight is no usage', async () => {
      const api = kit.middleware({ rules: [MONTHLY], key: { header: 'x-api-key' } });
      const send = lambdaFor(api);
      await send({ headers: { 'x-api-key': 's'.repeat(70) } });
      await send({
        method: 'OPTIONS',
        headers: { origin: 'https://a.example', 'access-control-request-method': 'GET' },
      });
      expect(await rowsOf(api.limiter)).toMatchObject([{ key: expect.stringMatching(/^#.{22}$/) }]);
    });

    test('methods that have rules of one name give rows that differ', async () => {
      const api = kit.middleware({ methods: { GET: MONTHLY, POST: MONTHLY } });
      for (const method of ['GET', 'POST']) await lambdaFor(api)({ method });
      const rows = await rowsOf(api.limiter, { rule: 'monthly' });
      expect(rows.map(({ rule }) => rule)).toEqual(['GET monthly', 'POST monthly']);
    });

    test('a job reads it with no request of its own, and after its rule has gone', async () => {
      const rules = () => [MONTHLY, { ...MONTHLY, name: 'daily', calendar: 'day' }, { name: 'burst', limit: 9 }];
      await kit.limiter({ name: 'api', rules }).consume('ann', 3);
      goTo('02-01');
      const job = kit.limiter({ name: 'api', rules });
      expect((await ended(job)).map(({ rule }) => rule)).toEqual(['daily', 'monthly']);
      expect(await ended(job, { key: 'ann', rule: 'daily' })).toMatchObject([{ used: 3 }]);
      expect(await ended(job, { key: 'bob' })).toEqual([]);
      const later = kit.limiter({ name: 'api', limit: 5 });
      expect(await ended(later, { rule: 'monthly' })).toMatchObject([{ used: 3 }]);
      await expect(ended(later, { rule: 'montly' })).rejects.toThrow('there is no rule');
    });

    test('days are dropped as they expire', async () => {
      const limiter = monthly({ calendar: 'day', keep: '3d' });
      for (let day = 1; day <= 9; day++) {
        kit.clock.advance(DAY);
        await limiter.consume('ann', day);
      }
      expect(used(await ended(limiter))).toEqual([6, 7, 8]);
    });
  });

  describe('reset', () => {
    const BURST = { name: 'burst', limit: 100, window: '1h' };

    test('leaves a soft rule alone unless it is named, and what is kept in any case', async () => {
      const limiter = kit.limiter({ rules: [BURST, MONTHLY] });
      const before = await limiter.consume('ann', 100);
      await limiter.reset('ann');
      expect(used((await limiter.consume('ann')).rules)).toEqual([1, 101]);
      await limiter.reset('ann', { rule: 'monthly' });
      expect(used((await limiter.consume('ann')).rules)).toEqual([2, 1]);
      expect(await rowsOf(limiter)).toMatchObject([{ used: 102, overage: 92 }]);
      await before.settle(40);
      expect(await rowsOf(limiter)).toMatchObject([{ used: 42 }]);
      await limiter.resetAll();
      expect(await rowsOf(limiter)).toEqual([]);
    });

    test.each(['plans', 'rules'])('goes by whether the rule is soft for that client, with %s', async (option) => {
      const rule = (key) => ({ ...MONTHLY, soft: key === 'pro' });
      const byPlan = { plans: { pro: rule('pro'), free: rule('free') }, plan: (req) => req.query.key };
      const options = option === 'plans' ? byPlan : { rules: (req) => [rule(req.query.key)] };
      const api = kit.middleware({ ...options, key: (req) => req.query.key });
      for (const key of ['pro', 'free']) {
        await lambdaFor(api)({ query: { key } });
        await api.limiter.reset(key);
      }
      expect([(await api.limiter.peek('pro')).used, (await api.limiter.peek('free')).used]).toEqual([1, 0]);
    });
  });

  describe('a changed anchor', () => {
    let contract;
    const contracted = (rule = {}) => kit.limiter({ rules: () => [{ ...MONTHLY, ...rule, ...contract }] });

    test.each(['2030-02-17', at('02-17T00:00:00.250')])(
      'to %j keeps the usage until its next boundary',
      async (anchor) => {
        const limiter = contracted({ soft: false, keep: '62d' });
        const end = new Date(anchor).getTime() + 28 * DAY;
        contract = {};
        goTo('02-10');
        await admitted(limiter, 'ann', 12);
        contract = { limit: 100, anchor };
        goTo('02-17T09:00');
        expect(await admitted(limiter, 'ann', 100)).toBe(90);
        goTo('03-10');
        expect(await limiter.consume('ann')).toMatchObject({ allowed: false, rules: [{ resetAt: end }] });
        kit.clock.now = end;
        expect(await ended(limiter)).toMatchObject([{ start: FEBRUARY, end, used: 100, limit: 100 }]);
        expect((await limiter.consume('ann')).used).toBe(1);
      },
    );

    test('of time zone keeps the usage too, however often it changes', async () => {
      const limiter = contracted({ soft: false, keep: '62d' });
      let passed = 0;
      for (const timeZone of ['Europe/Paris', undefined, 'Asia/Tokyo', 'Europe/Paris', 'UTC', 'America/New_York']) {
        contract = { timeZone };
        passed += await admitted(limiter, 'ann', 4);
      }
      expect(passed).toBe(10);
      const [start, end] = [JANUARY - 3_600_000, FEBRUARY + 5 * 3_600_000];
      expect(await rowsOf(limiter)).toMatchObject([{ start, end, used: 10 }]);
      kit.clock.now = end - 1;
      expect(await admitted(limiter, 'ann', 1)).toBe(0);
      kit.clock.now = end;
      expect(await admitted(limiter, 'ann', 12)).toBe(10);
    });

    test('moves the end at a request that is refused, but not at a peek or a late settle', async () => {
      const limiter = contracted({ soft: false });
      contract = {};
      const early = await limiter.consume('ann', 9);
      await limiter.consume('bob', 10);
      contract = { anchor: '2030-01-05' };
      expect((await limiter.consume('ann', 2)).allowed).toBe(false);
      await early.settle(10);
      expect((await limiter.peek('bob')).rules[0].resetAt).toBe(at('02-05'));
      goTo('02-02');
      expect([(await limiter.consume('ann')).allowed, (await limiter.consume('bob')).allowed]).toEqual([false, true]);
    });

    test('is not undone by a call that has only a key', async () => {
      const options = { rules: [{ ...MONTHLY, anchor: () => '2030-01-20' }], key: () => 'ann' };
      const api = kit.middleware(options);
      await lambdaFor(api)();
      await api.limiter.storage.records().ownNotes.byClient.clear();
      expect((await api.limiter.consume('ann')).rules).toMatchObject([{ used: 2, resetAt: at('01-20') }]);
    });

    test('whatever happens, periods never overlap, and hold each request once', async () => {
      const step = fc.record({
        days: fc.constantFrom(0, 0, 1, 9, 25),
        anchor: fc.constantFrom(undefined, undefined, undefined, '2030-01-01', '2030-01-10', '2030-01-31T12:00'),
        cost: fc.nat(5),
        next: fc.constantFrom('', '', 'reset', 'settle', 'settle'),
        settled: fc.nat(9),
      });
      let run = 0;
      const property = fc.asyncProperty(fc.array(step, { maxLength: 25 }), async (steps) => {
        const [limiter, key] = [contracted({ keep: '3000d' }), `client${run++}`];
        const requests = [];
        contract = {};
        for (const { days, anchor, cost, next, settled } of steps) {
          kit.clock.advance(days * DAY + 1);
          if (anchor) contract = { anchor };
          requests.push({ time: kit.clock.now, cost, decision: await limiter.consume(key, cost) });
          if (next === 'reset') await limiter.reset(key, { rule: 'monthly' });
          const open = next === 'settle' && requests.find(({ decision }) => decision);
          if (!open) continue;
          await open.decision.settle(settled);
          Object.assign(open, { cost: settled, decision: undefined });
        }
        const rows = [...(await ended(limiter, { key })), ...(await rowsOf(limiter, { key }))];
        const sum = (some) => some.reduce((total, { cost }) => total + cost, 0);
        expect(rows.filter((row, i) => i > 0 && row.start < rows[i - 1].end)).toEqual([]);
        expect(used(rows)).toEqual(
          rows.map(({ start, end }) => sum(requests.filter(({ time }) => start <= time && time < end))),
        );
        expect(sum(rows.map((row) => ({ cost: row.used })))).toBe(sum(requests));
      });
      await fc.assert(property, { seed: SEED, numRuns: 100 });
    });
  });

  test.each([
    [{ calendar: 'month' }, '02-01'],
    [{ calendar: 'quarter' }, '04-01'],
    [{ calendar: 'Quarter', anchor: '2029-08-31' }, '02-28'],
    [{ calendar: 'year', anchor: '2024-02-29' }, '02-28'],
    [{ calendar: 'year', anchor: '2031-12-06T09:00', timeZone: 'Europe/Paris' }, '12-06T08:00'],
    [{ window: '1d' }, '01-08'],
  ])('under %j, resetAt is %s for every request', async (period, date) => {
    const limiter = kit.limiter({ limit: 1, ...period });
    const first = await (period.window ? limiter.consume('ann') : limiter.peek('ann'));
    kit.clock.advance(1234);
    const decisions = [first, await limiter.consume('ann'), await limiter.consume('ann')];
    expect(decisions.map(({ rules }) => rules[0].resetAt)).toEqual(decisions.map(() => at(date)));
    goTo(date);
    expect((await limiter.consume('ann')).allowed).toBe(true);
  });
});

describe('in the process', () => {
  const kit = useLimiters();

  test('an export says so if `maxKeys` has pushed a client out', async () => {
    const limiter = kit.limiter({ rules: [MONTHLY], maxKeys: 3 });
    for (const key of 'abc') await limiter.consume(key);
    expect(await rowsOf(limiter)).toHaveLength(3);
    await limiter.consume('d');
    await expect(rowsOf(limiter)).rejects.toThrow('maxKeys');
  });

  test.each([
    [{ keep: '62d' }, '`keep` needs `calendar`'],
    [{ calendar: 'month', keep: true }, '`keep`'],
    [{ calendar: 'month', keep: '1d', prefetch: true }, '`prefetch` cannot'],
    [{ rules: [MONTHLY], keep: '1d' }, 'Move it'],
  ])('%j is refused', (options, words) => expect(() => kit.limiter(options)).toThrow(words));

  test('an option of `usage` that is misspelt is refused', () =>
    expect(rowsOf(kit.limiter(), { end: true })).rejects.toThrow('end'));
});
