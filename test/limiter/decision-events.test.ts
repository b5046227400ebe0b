import { clientFor } from '../support/app';
import { useLimiters } from '../support/stores';

const kit = useLimiters();

function eventsOf(limiter) {
  const events = [];
  for (const name of ['allowed', 'refused', 'shadow', 'banned'])
    limiter.on(name, ({ outcome, key, allowed }) => events.push({ name, outcome, key, allowed }));
  return events;
}

test.each([
  ['acquire', (limiter) => limiter.acquire('all', { maxWait: '100ms' })],
  ['wrap', (limiter) => limiter.wrap(() => {}, { maxWait: '100ms' })()],
])('an %s that a leaky bucket would hold too long emits only `refused`, and spends nothing', async (_name, call) => {
  const limiter = kit.limiter({ algorithm: 'leaky-bucket', limit: 1, window: '1s', burst: 5 });
  await limiter.consume('all');
  const events = eventsOf(limiter);
  await expect(call(limiter)).rejects.toMatchObject({ code: 'WEIR_RATE_LIMIT_EXCEEDED' });
  expect(events).toEqual([{ name: 'refused', outcome: 'refused', key: 'all', allowed: false }]);
  expect(await limiter.peek('all')).toMatchObject({ remaining: 4 });
});

test('`deny` emits `refused`', async () => {
  const middleware = kit.middleware({ deny: ['127.0.0.0/8'] });
  const events = eventsOf(middleware.limiter);
  await (await clientFor(middleware)).get('/').expect(403);
  expect(events).toEqual([{ name: 'refused', outcome: 'denied', key: '127.0.0.1', allowed: false }]);
});

describe('the rules of one decision have different names', () => {
  const inPlan = (rule) => ({ plan: () => 'free', plans: { free: rule } });

  test.each([
    ['a plan and the top level', { rules: [{ limit: 5 }], ...inPlan({ limit: 5 }) }],
    ['a plan and a named limiter', { name: 'api', limit: 5, ...inPlan({ limit: 9 }) }],
    ['a plan and a method', { methods: { GET: [5, 60] }, ...inPlan([5, 60]) }],
    ['a plan and a route', { routes: { '/': [{ limit: 5 }, { limit: 9 }] }, ...inPlan([{ limit: 5 }, { limit: 9 }]) }],
  ])('in %s', async (_name, options) => {
    const { rules } = (await (await clientFor(kit.middleware(options))).get('/')).body;
    expect(rules.length).toBeGreaterThan(1);
    expect(new Set(rules.map(({ name }) => name)).size).toBe(rules.length);
  });

  test.each([
    [{ rules: [{ name: 'burst', limit: 5 }], ...inPlan({ name: 'burst', limit: 9 }) }],
    [{ methods: { GET: { name: 'burst', limit: 5 } }, ...inPlan({ name: 'burst', limit: 9 }) }],
  ])('or it is an error, where both were written', (options) => {
    expect(() => kit.middleware(options)).toThrow(/burst/);
  });
});

test('a decision names its limiter', async () => {
  const limiter = kit.limiter({ name: 'sms', limit: 1 });
  const decisions = [await limiter.consume('a'), await limiter.consume('a'), await limiter.peek('a')];
  expect(decisions.map((decision) => decision.limiter)).toEqual(['sms', 'sms', 'sms']);

  const unnamed = kit.middleware({ limit: 7 });
  expect((await (await clientFor(unnamed)).get('/')).body.limiter).toBe(unnamed.limiter.name);
});
