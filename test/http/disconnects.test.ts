import { once } from 'node:events';
import { PassThrough, pipeline } from 'node:stream';
import { clientFor, holder } from '../support/app';
import { onEveryStore } from '../support/stores';
import { until } from '../support/until';

const ADDRESS = '127.0.0.1';

onEveryStore((kit) => {
  async function setUp(options) {
    const middleware = kit.middleware(options);
    const hold = holder();
    const client = await clientFor(middleware, hold);
    const remaining = async () => (await middleware.limiter.peek(ADDRESS)).remaining;

    /** Sends a request and hangs up once its handler runs. Gives that handler's arguments, or nothing if it was refused. */
    async function hangUp(beforeLeaving = (_res) => {}) {
      const index = hold.held.length;
      let isRefused = false;
      const request = client.get('/');
      request.end((_error, response) => {
        isRefused = response?.status === 429;
      });
      await until(() => isRefused || hold.held[index]);
      if (isRefused) return undefined;
      beforeLeaving(hold.held[index].res);
      request.abort();
      await until(() => hold.held[index].res.destroyed);
      return hold.held[index];
    }
    return { hold, hangUp, remaining };
  }

  test.each([
    ['destroys its response', (res) => res.destroy()],
    ['pipes a source that fails at once', (res) => pipeline(new PassThrough().destroy(new Error('no')), res, () => {})],
  ])('a handler that %s frees its slot, though nothing was sent', async (_name, fail) => {
    const middleware = kit.middleware({ concurrency: 1 });
    const client = await clientFor(middleware, (_req, res) => fail(res));
    await expect(client.get('/')).rejects.toThrow('socket hang up');
    await until(async () => (await middleware.limiter.peek(ADDRESS)).allowed);
  });

  test('a client that hangs up while an async option is at work is counted under its address', async () => {
    let socket;
    const skip = (req) => {
      socket = req.socket;
      return once(socket, 'close').then(() => false);
    };
    const middleware = kit.middleware({ limit: 3, skip });
    const hold = holder();
    const request = (await clientFor(middleware, hold)).get('/');
    request.end(() => {});
    await until(() => socket);
    request.abort();
    expect((await until(() => hold.held[0])).req.rateLimit).toMatchObject({ key: ADDRESS, remaining: 2 });
  });

  describe('a client that hangs up once its handler has started', () => {
    test.each([
      ['successful', 200],
      ['successful', 500],
      ['failed', 200],
      [() => false, 200],
    ])('gets nothing back under count: %s, when the handler goes on to a %i', async (count, status) => {
      const { hold, hangUp } = await setUp({ limit: 3, count });
      for (let i = 0; i < 6; i++) (await hangUp())?.res.sendStatus(status);
      expect(hold.held).toHaveLength(3);
    });

    test("gets nothing back under count: 'successful' for a download that it drops", async () => {
      const { hold, hangUp } = await setUp({ limit: 3, count: 'successful' });
      for (let i = 0; i < 6; i++) await hangUp((res) => res.write('most of the file'));
      expect(hold.held).toHaveLength(3);
    });

    test('is no success for resetOnSuccess, though the status is still 200', async () => {
      const { hold, hangUp } = await setUp({ limit: 3, resetOnSuccess: true });
      for (let i = 0; i < 6; i++) await hangUp();
      expect(hold.held).toHaveLength(3);
    });

    test.each([
      ['ends the response', ({ res }) => res.json({})],
      ['fails', ({ next }) => next(new Error('no'))],
      ['destroys the response', ({ res }) => res.destroy()],
      ['calls release()', ({ req }) => req.rateLimit.release()],
    ])('holds its slot until the handler %s', async (_name, finish) => {
      const { hold, hangUp, remaining } = await setUp({ concurrency: 2 });
      for (let i = 0; i < 5; i++) await hangUp();
      expect(hold.held).toHaveLength(2);
      finish(hold.held[0]);
      await until(async () => (await remaining()) === 1);
      for (let i = 0; i < 3; i++) await hangUp();
      expect(hold.held).toHaveLength(3);
    });

    test('frees one slot, however many ways its handler finishes', async () => {
      const { hangUp, remaining } = await setUp({ concurrency: 2 });
      const [{ req, res }] = [await hangUp(), await hangUp()];
      await req.rateLimit.release();
      res.end();
      res.end();
      expect(await remaining()).toBe(1);
    });

    test('loses its slot after 30 s if the handler never finishes', async () => {
      const { hangUp } = await setUp({ concurrency: 1 });
      await hangUp();
      kit.clock.advance(10_000);
      expect(await hangUp()).toBeUndefined();
      kit.clock.advance(20_000);
      expect(await until(hangUp)).toBeDefined();
    });

    test.each([
      ['a chunk', (res) => res.write('data: 1\n\n')],
      ['its headers', (res) => res.flushHeaders()],
    ])('frees its slot at once if a stream has sent %s', async (_name, begin) => {
      const { hangUp, remaining } = await setUp({ concurrency: 1 });
      await hangUp(begin);
      await until(async () => (await remaining()) === 1);
      expect(await hangUp()).toBeDefined();
    });

    test('holds the slots of stacked limiters alike', async () => {
      const [outer, inner] = [kit.middleware({ concurrency: 1 }), kit.middleware({ concurrency: 2 })];
      const hold = holder();
      const request = (await clientFor(outer, inner, hold)).get('/');
      request.end(() => {});
      const { res } = await until(() => hold.held[0]);
      request.abort();
      await until(() => res.destroyed);
      const free = () =>
        Promise.all([outer, inner].map(async ({ limiter }) => (await limiter.peek(ADDRESS)).remaining));
      expect(await free()).toEqual([0, 1]);
      res.end();
      await until(async () => String(await free()) === '1,2');
    });
  });
});
