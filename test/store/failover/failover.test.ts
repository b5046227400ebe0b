import { algorithms } from '../../../src/algorithms';
import { FailoverStore } from '../../../src/stores/failover';
import { Health } from '../../../src/stores/health';
import { MemoryStore } from '../../../src/stores/memory/memory-store';
import { snapshot } from '../../../src/stores/operations';
import { START } from '../../support/stores';

const CHECK = { algorithm: algorithms['fixed-window'], counter: 'c', limit: 5, capacity: 5, windowMs: 1000, cost: 1 };
const operation = (step) => ({ step, checks: [CHECK], clients: ['ann'] });

beforeEach(() => jest.useFakeTimers({ now: START }));
afterEach(() => jest.useRealTimers());

/** A failover store over one that, as the contract asks, still delivers a change that it has rejected. */
function setUp(aheadMs = 0) {
  const counts = new MemoryStore(() => Date.now() + aheadMs, 10);
  const health = new Health('Redis');
  const shared = {
    health,
    isSilent: false,
    isUp: () => health.isWhole,
    submit(asked, caller) {
      if (!shared.isSilent) return counts.run(asked, (_, outcome) => caller.resolve(outcome));
      if (asked.step !== 'consume') counts.run(asked, snapshot);
      caller.reject(new Error('no answer'));
    },
  };
  const quiet = { logger: { warn() {} }, onDown() {}, onUp() {} };
  const store = new FailoverStore(shared, { onStoreError: 'local', maxKeys: 10, ...quiet });
  return { shared, health, store, run: (step) => store.run(operation(step), snapshot) };
}

test.each([-60_000, 60_000])('an outage keeps the time of a store whose clock is %i ms ahead', async (aheadMs) => {
  const { health, run } = setUp(aheadMs);
  await run('consume');
  health.partDown(new Error('down'));
  jest.advanceTimersByTime(999);
  expect(run('peek').states[0].free).toBe(4);
  jest.advanceTimersByTime(1);
  expect(run('peek').states[0].free).toBe(5);
});

test('a reset in an outage forgives what was admitted before it, and no more', async () => {
  const { health, run } = setUp();
  health.partDown(new Error('down'));
  for (const step of ['consume', 'consume', 'reset', 'consume']) run(step);
  health.partUp();
  expect((await run('peek')).states[0].used).toBe(1);
});

test.each(['consume', 'charge'])('a %s that goes unanswered is counted once', async (step) => {
  const { shared, run } = setUp();
  shared.isSilent = true;
  expect(await run(step)).toMatchObject({ fallback: 'local' });
  shared.isSilent = false;
  expect((await run('peek')).states[0].used).toBe(1);
});

test.each([false, true])("a reader's error goes to its own caller (the store is silent: %s)", async (isSilent) => {
  const { shared, store, run } = setUp();
  shared.isSilent = isSilent;
  const failing = store.run(operation('consume'), () => {
    throw new Error('a broken clock');
  });
  const next = run('consume');
  await expect(failing).rejects.toThrow('a broken clock');
  expect((await next).states[0].used).toBe(2);
});

test('a consume that is given up twice is decided once', async () => {
  const { shared, run } = setUp();
  shared.submit = (_, caller) => {
    for (const cause of ['timed out', 'still down']) caller.reject(new Error(cause));
  };
  await run('consume');
  expect((await run('peek')).states[0].used).toBe(1);
});
