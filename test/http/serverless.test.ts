import express4 from 'express4';
import { holder, statuses } from '../support/app';
import { lambdaFor } from '../support/lambda';
import { onEveryStore } from '../support/stores';
import { until } from '../support/until';

const answer = (req, res) => res.sendStatus(Number(req.query.status));
const answerLater = (req, res) => setImmediate(() => answer(req, res));
const stream = (req, res) => {
  res.status(Number(req.query.status)).write('a');
  setImmediate(() => res.end('b'));
};

onEveryStore((kit) => {
  describe.each([
    ['at once', answer],
    ['later', answerLater],
    ['in parts', stream],
    ['from Express 4', express4().use(answer)],
  ])('under serverless-http, with a handler that answers %s', (_name, handler) => {
    async function seen(options, wanted) {
      const middleware = kit.middleware(options);
      const send = lambdaFor(middleware, handler);
      return statuses(wanted.length, async (i) => {
        const response = await send({ query: { status: wanted[i] } });
        // A refund follows the response, and a peek queues behind it.
        await new Promise(setImmediate);
        await middleware.limiter.peek('192.0.2.1');
        return response;
      });
    }

    test.each([
      [{ count: 'successful' }, [500, 404, 200, 200, 200], [500, 404, 200, 200, 429]],
      [{ count: 'failed' }, [200, 200, 200, 401, 401, 200], [200, 200, 200, 401, 401, 429]],
      [{ count: (_req, res) => res.statusCode === 302 }, [200, 404, 302, 302, 200], [200, 404, 302, 302, 429]],
      [{ resetOnSuccess: true }, [401, 200, 401, 401, 401], [401, 200, 401, 401, 429]],
    ])('%j counts as on a socket', async (options, wanted, expected) => {
      expect(await seen({ limit: 2, ...options }, wanted)).toEqual(expected);
    });

    test('a slot is freed with the response', async () => {
      expect(await seen({ concurrency: 1 }, [200, 500, 200])).toEqual([200, 500, 200]);
    });
  });

  test('under serverless-http, a slot is held while the handler runs', async () => {
    const hold = holder();
    const send = lambdaFor(kit.middleware({ concurrency: 1 }), hold);
    const first = send();
    await until(() => hold.held.length === 1);
    expect((await send()).status).toBe(429);
    hold.held[0].next();
    expect((await first).status).toBe(200);
  });
});
