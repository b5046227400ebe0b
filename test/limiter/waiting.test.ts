import { getEventListeners } from 'node:events';
import { RateLimitExceeded } from 'express-weir';
import { clientFor, holder } from '../support/app';
import { onEveryStore, useLimiters } from '../support/stores';
import { until } from '../support/until';

describe('under fake timers', () => {
  const kit = useLimiters(() => ({ clock: undefined }));
  beforeEach(() => jest.useFakeTimers({ now: 0 }));
  afterEach(() => jest.useRealTimers());

  /** When each promise settled, and how, once `milliseconds` have passed. */
  async function timesOf(promises, milliseconds) {
    const times = promises.map(() => 'waiting');
    for (const [index, promise] of promises.entries()) {
      promise.then(
        (decision) => times.splice(index, 1, decision.allowed === false ? `refused at ${Date.now()}` : Date.now()),
        (error) => times.splice(index, 1, `${error.name} at ${Date.now()}`),
      );
    }
    await jest.advanceTimersByTimeAsync(milliseconds);
    return times;
  }

  test('waiting for a slot earns no ban', async () => {
    const limiter = kit.limiter({ concurrency: 1, ban: { after: 1, for: '1h' } });
    const job = limiter.wrap(() => new Promise((resolve) => setTimeout(() => resolve('done'), 600)), {
      key: 'a',
      maxWait: '1s',
    });
    expect(await timesOf([job(), job()], 2000)).toEqual([600, 1200]);
  });

  test.each([
    ['no limit', { rules: () => [] }],
    [
      'a rule that they share',
      { key: (user) => user, rules: [{ limit: 9, key: () => 'team' }], ban: { after: 9, for: '1h' } },
    ],
  ])('a banned client that waits holds up no other client with %s', async (_name, options) => {
    const limiter = kit.limiter(options);
    await limiter.ban('ann', '5s');
    const waits = [limiter.acquire('ann')];
    await jest.advanceTimersByTimeAsync(0);
    expect(await timesOf([...waits, limiter.acquire('bob')], 6000)).toEqual([5000, 0]);
  });

  test('maxDelay waits in order of arrival, and refuses as soon as waiting is no use', async () => {
    const limiter = kit.limiter({ limit: 1, window: 1, maxDelay: 2.5 });
    const requests = [1, 2, 3, 4, 5].map(() => limiter.consume('ann'));
    expect(await timesOf(requests, 5000)).toEqual([0, 1000, 2000, 'refused at 2000', 'refused at 2000']);
    expect(await requests[4]).toMatchObject({ retryAfterMs: 1000, limit: 1, key: 'ann' });
  });

  test('a cheap request does not overtake a dear one, but another client does', async () => {
    const limiter = kit.limiter({ limit: 1, window: 1, burst: 5, algorithm: 'token-bucket', maxDelay: '1m' });
    await limiter.consume('ann', 4);
    const requests = [limiter.consume('ann', 3), limiter.consume('ann', 1), limiter.consume('bob', 1)];
    expect(await timesOf(requests, 5000)).toEqual([2000, 3000, 0]);
  });

  test('a request that can never fit is told so at once, though there is a line', async () => {
    const limiter = kit.limiter({ limit: 1, maxDelay: '1h' });
    const requests = [1, 1, 5].map((cost) => limiter.consume('ann', cost));
    expect(await timesOf(requests, 0)).toEqual([0, 'waiting', 'refused at 0']);
    expect(await requests[2]).toMatchObject({ retryAfterMs: Infinity });
  });

  test('the queue is bounded', async () => {
    const limiter = kit.limiter({ limit: 1, maxDelay: '1d' });
    const times = await timesOf(
      Array.from({ length: 10_003 }, () => limiter.consume('ann')),
      0,
    );
    expect(times.filter((time) => time !== 'waiting')).toEqual([0, 'refused at 0', 'refused at 0']);
  });

  test('waiting earns no strikes and is one event, while a final refusal earns one', async () => {
    const limiter = kit.limiter({ limit: 1, window: 1, maxDelay: 2, ban: { after: 1, for: '1m' } });
    const events = [];
    for (const event of ['allowed', 'refused', 'banned']) limiter.on(event, () => events.push(event));
    await timesOf(
      [1, 2, 3, 4].map(() => limiter.consume('ann')),
      5000,
    );
    expect(events).toEqual(['allowed', 'allowed', 'allowed', 'banned']);
  });

  test('a reset lets the line move at once', async () => {
    const limiter = kit.limiter({ limit: 1 });
    const requests = [limiter.acquire('ann'), limiter.acquire('ann')];
    setTimeout(() => limiter.reset('ann'), 300);
    expect(await timesOf(requests, 1000)).toEqual([0, 300]);
  });

  test('so does quota that is given back', async () => {
    const limiter = kit.limiter({ limit: 1000 });
    const reserved = await limiter.acquire('ann', { cost: 800 });
    setTimeout(() => reserved.settle(100), 300);
    expect(await timesOf([limiter.acquire('ann', { cost: 800 })], 1000)).toEqual([300]);
  });

  test('acquire waits as long as it takes, even a month', async () => {
    const limiter = kit.limiter({ limit: 1, window: '30d' });
    expect(await timesOf([limiter.acquire('ann'), limiter.acquire('ann')], 31 * 86_400_000)).toEqual([
      0,
      30 * 86_400_000,
    ]);
  });

  test('acquire throws the decision if the wait is too long, or could never end', async () => {
    const limiter = kit.limiter({ limit: 1, window: 10 });
    await limiter.acquire('ann');
    const error = await limiter.acquire('ann', { maxWait: '9s' }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(RateLimitExceeded);
    expect(error).toMatchObject({ code: 'WEIR_RATE_LIMIT_EXCEEDED', decision: { retryAfterMs: 10_000 } });
    await expect(limiter.acquire('bob', { cost: 2 })).rejects.toThrow('Waiting cannot help');
  });

  test('a signal ends the wait, and the next in line moves up', async () => {
    const limiter = kit.limiter({ limit: 1, window: 1 });
    const controller = new AbortController();
    setTimeout(() => controller.abort(), 400);
    const requests = [undefined, controller.signal, undefined].map((signal) => limiter.acquire('ann', { signal }));
    expect(await timesOf(requests, 3000)).toEqual([0, 'AbortError at 400', 1000]);
  });

  test("acquire holds for a leaky bucket, within maxWait, and gives back a turn that it won't take", async () => {
    const limiter = kit.limiter({ limit: 10, window: 1, algorithm: 'leaky-bucket' });
    const requests = [1, 2, 3, 4].map(() => limiter.acquire('ann', { maxWait: '250ms' }));
    expect(await timesOf(requests, 200)).toEqual([0, 100, 200, 'RateLimitExceeded at 0']);
    expect(await limiter.consume('ann')).toMatchObject({ delayMs: 100 });
  });

  test('wrap paces calls, keeps `this`, and holds a slot until the call ends or fails', async () => {
    const limiter = kit.limiter({ concurrency: 1 });
    const service = {
      delayMs: 500,
      call: limiter.wrap(
        async function (_tenant, fails) {
          await new Promise((resolve) => setTimeout(resolve, this.delayMs));
          return fails ? Promise.reject(new TypeError('no')) : 'done';
        },
        { key: (tenant) => tenant },
      ),
    };
    const calls = [service.call('a', true), service.call('a'), service.call('b')];
    expect(await timesOf(calls, 2000)).toEqual(['TypeError at 500', 1000, 500]);
    expect(await calls[1]).toBe('done');
  });

  test('closing the limiter answers those who wait', async () => {
    const limiter = kit.limiter({ limit: 1 });
    const requests = [limiter.acquire('ann'), limiter.acquire('ann')];
    setTimeout(() => limiter.close(), 100);
    expect(await timesOf(requests, 200)).toEqual([0, 'RateLimitExceeded at 100']);
  });
});

onEveryStore((kit) => {
  test('a disconnect ends the wait, and spends nothing', async () => {
    const middleware = kit.middleware({ limit: 1, window: 30, maxDelay: 60 });
    const refusals = [];
    middleware.limiter.on('refused', (decision) => refusals.push(decision));
    const [before, after] = [holder(), holder()];
    const client = await clientFor(before, middleware, after);
    await middleware.limiter.consume('127.0.0.1');
    const request = client.get('/').end(() => {});
    (await until(() => before.held[0])).next();
    request.abort();
    await until(() => refusals.length === 1);
    kit.clock.advance(30_000);
    expect(await middleware.limiter.peek('127.0.0.1')).toMatchObject({ remaining: 1 });
    expect(after.held).toEqual([]);
  });

  test('the middleware holds a request for its leaky bucket', async () => {
    const middleware = kit.middleware({ limit: 1, window: 30, burst: 2, algorithm: 'leaky-bucket' });
    const decisions = [];
    middleware.limiter.on('allowed', (decision) => decisions.push(decision));
    const hold = holder();
    const client = await clientFor(middleware, hold);
    for (const _ of [1, 2]) client.get('/').end(() => {});
    await until(() => decisions.length === 2);
    expect((await client.get('/')).status).toBe(429);
    expect([hold.held.length, decisions.map(({ delayMs }) => delayMs).sort()]).toEqual([1, [0, 30_000]]);
  });
});

describe('many calls that wait on one signal', () => {
  const kit = useLimiters();

  test('share one listener, all end with it, and leave none behind', async () => {
    const limiter = kit.limiter({ limit: 1, window: '1h' });
    await limiter.consume('ann');
    const controller = new AbortController();
    const { signal } = controller;
    const calls = Array.from({ length: 50 }, () => limiter.acquire('ann', { signal }).catch((reason) => reason));
    await until(() => getEventListeners(signal, 'abort').length > 0);
    expect(getEventListeners(signal, 'abort')).toHaveLength(1);
    controller.abort('shutting down');
    expect(await Promise.all(calls)).toEqual(Array(50).fill('shutting down'));
    expect(getEventListeners(signal, 'abort')).toEqual([]);
  });
});
