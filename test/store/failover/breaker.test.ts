import { performance } from 'node:perf_hooks';
import { Breaker } from '../../../src/stores/breaker';
import { Health } from '../../../src/stores/health';
import { Watchdog } from '../../../src/stores/watchdog';

// These two keep clear of a user's fake timers, so here the modules that they use are pointed at the fake ones.
jest.mock('node:timers', () => ({
  setInterval: (tick, ms) => setInterval(tick, ms),
  clearInterval: (timer) => clearInterval(timer),
}));
jest.mock('node:timers/promises', () => ({
  setTimeout: (ms, value) => new Promise((resolve) => setTimeout(resolve, ms, value)),
}));
jest.mock('node:perf_hooks', () => ({ performance: { now: () => Date.now(), nodeTiming: { idleTime: 0 } } }));

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

describe('a tripped breaker', () => {
  function tripped(probe) {
    const health = new Health('Redis');
    const onStall = jest.fn();
    const breaker = new Breaker({ health, timeoutMs: 100, probe, onStall });
    breaker.trip(new Error('down'));
    return { breaker, health, onStall };
  }

  test.each([
    [100, true],
    [101, false],
  ])('takes an answer after %i ms, of 100 allowed, for a recovery: %s', async (waitedMs, isWhole) => {
    const { health } = tripped(async () => {
      performance.nodeTiming.idleTime += waitedMs;
    });
    await jest.advanceTimersByTimeAsync(1000);
    expect(health.isWhole).toBe(isWhole);
  });

  test('reports a probe that is never answered, and tries another', async () => {
    const probe = jest.fn(async () => {}).mockReturnValueOnce(new Promise(() => {}));
    const { health, onStall } = tripped(probe);
    await jest.advanceTimersByTimeAsync(1000);
    expect([onStall.mock.calls.length, health.isWhole]).toEqual([0, false]);
    await jest.advanceTimersByTimeAsync(1500);
    expect([onStall.mock.calls.length, health.isWhole]).toEqual([1, true]);
  });

  test('stays down if it is stopped during a probe', async () => {
    const { breaker, health } = tripped(async () => breaker.stop());
    await jest.advanceTimersByTimeAsync(1000);
    expect([breaker.cause?.message, health.isWhole]).toEqual(['the limiter is closed', false]);
  });
});

describe('the watchdog', () => {
  test('times each call from its own start', () => {
    const watchdog = new Watchdog(100);
    const [first, second] = [jest.fn(), jest.fn()];
    watchdog.watch(first);
    jest.advanceTimersByTime(70);
    watchdog.watch(second);
    jest.advanceTimersByTime(20);
    expect([first.mock.lastCall, second.mock.lastCall]).toEqual([[90], [20]]);
  });

  test('counts a blocked event loop as a quarter of the timeout', () => {
    const watcher = jest.fn();
    new Watchdog(100).watch(watcher);
    jest.setSystemTime(Date.now() + 5000);
    jest.advanceTimersByTime(10);
    expect(watcher.mock.calls).toEqual([[25]]);
  });
});
