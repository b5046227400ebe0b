import { connect } from 'node:net';
import { clientFor, holder, statuses } from '../support/app';
import { admitted, onEveryStore } from '../support/stores';
import { until } from '../support/until';

onEveryStore((kit) => {
  async function twoInFlight(options = {}) {
    const middleware = kit.middleware({ concurrency: 2, ...options });
    const hold = holder();
    const client = await clientFor(middleware, hold);
    const requests = [];
    for (const count of [1, 2]) {
      requests.push(client.get('/').end(() => {}));
      await until(() => hold.held.length === count);
    }
    const free = async () => (await middleware.limiter.peek('127.0.0.1')).remaining;
    return { client, held: hold.held, requests, free };
  }

  test.each([
    ['finish', ({ held }) => held[0].res.end()],
    ['error', ({ held }) => held[0].next(new Error('no'))],
    [
      'the abort of a stream',
      ({ held, requests }) => {
        held[0].res.flushHeaders();
        requests[0].abort();
      },
    ],
  ])('a slot is freed on %s', async (_how, end) => {
    const running = await twoInFlight();
    const refusal = await running.client.get('/');
    expect(refusal).toMatchObject({ status: 429, headers: { 'retry-after': '1' } });
    expect(refusal.body.message).toContain('2 requests at once');
    end(running);
    await until(async () => (await running.free()) === 1);
  });

  test('release() frees the slot of a limiter further up', async () => {
    const [slots, hold] = [kit.middleware({ concurrency: 1 }), holder()];
    (await clientFor(slots, kit.middleware({ limit: 100 }), hold)).get('/').end(() => {});
    await until(() => hold.held[0]);
    await hold.held[0].req.rateLimit.release();
    expect(await slots.limiter.peek('127.0.0.1')).toMatchObject({ remaining: 1 });
  });

  test("so does a client that hangs up in a later limiter's leaky bucket", async () => {
    const slots = kit.middleware({ concurrency: 1 });
    const paced = kit.middleware({ algorithm: 'leaky-bucket', limit: 1, burst: 2, window: '1h' });
    await paced.limiter.consume('127.0.0.1');
    const request = (await clientFor(slots, paced)).get('/').end(() => {});
    await until(async () => (await paced.limiter.peek('127.0.0.1')).used === 2);
    request.abort();
    await until(async () => (await slots.limiter.peek('127.0.0.1')).remaining === 1);
  });

  test('a slot is kept through a response that outlasts any expiry', async () => {
    const { client, held, free } = await twoInFlight();
    for (const stepMs of [5000, 11_000, 3_600_000]) {
      kit.clock.advance(stepMs);
      expect(await statuses(1, () => client.get('/'))).toEqual([429]);
    }
    for (const { res } of held) res.end();
    await until(async () => (await free()) === 2);
  });

  test('pipelined requests free their slots 30 s after the connection closes', async () => {
    const middleware = kit.middleware({ concurrency: 3 });
    const hold = holder();
    const client = await clientFor(middleware, hold);
    const socket = connect(Number(new URL(client.get('/').url).port), '127.0.0.1');
    socket.write('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n'.repeat(3));
    await until(() => hold.held.length === 3);
    socket.destroy();
    await until(() => hold.held[0].res.destroyed);
    expect(await middleware.limiter.peek('127.0.0.1')).toMatchObject({ remaining: 0 });
    kit.clock.advance(30_000);
    await until(async () => (await middleware.limiter.peek('127.0.0.1')).remaining === 3, 3000);
  });

  test('a request waits for a slot under maxDelay', async () => {
    const { client, held } = await twoInFlight({ maxDelay: 30 });
    const third = client.get('/').then();
    held[0].res.end();
    await until(() => held.length === 3);
    held[2].next();
    expect((await third).status).toBe(200);
  });

  test('release frees one slot, once, and cost is no part of it', async () => {
    const limiter = kit.limiter({ rules: [{ concurrency: 2 }, { limit: 100 }] });
    const first = await limiter.consume('ann', 10);
    expect(await admitted(limiter, 'ann', 5, 10)).toBe(1);
    await Promise.all([first.release(), first.release()]);
    expect((await limiter.peek('ann')).rules).toMatchObject([{ remaining: 1 }, { remaining: 80 }]);
  });

  test('a reset leaves a running request its slot', async () => {
    const limiter = kit.limiter({ concurrency: 1 });
    const { release } = await limiter.consume('ann');
    await limiter.reset('ann');
    expect(await admitted(limiter, 'ann', 1)).toBe(0);
    await release();
    expect(await admitted(limiter, 'ann', 1)).toBe(1);
  });

  test('a request that another rule refuses takes no slot, and closing frees them all', async () => {
    const options = { name: 'exports', rules: [{ concurrency: 5 }, { limit: 2 }] };
    const [holding, other] = [kit.limiter(options), kit.limiter(options)];
    await admitted(holding, 'ann', 4);
    expect((await other.peek('ann')).rules[0].remaining).toBe(3);
    await holding.close();
    expect((await other.peek('ann')).rules[0].remaining).toBe(5);
  });
});
