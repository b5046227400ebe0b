import { once } from 'node:events';
import express from 'express';
import { rateLimiter } from 'express-weir';
import { learnedLimit } from 'express-weir/adaptive';
import request from 'supertest';

const HOUR = 3_600_000;
const ODD = '192.0.2.200';

let server;
afterEach(() => server?.close());

/** An app that has learned from 50 clients of 3 requests each. Its paths are the statuses that they answer with. */
async function trained(options = {}, { limit = 100, windows = ['1m'], status = 429 } = {}) {
  const time = { now: 0 };
  const logger = { warn: jest.fn() };
  const shared = { key: options.key, trustProxy: 1, clock: () => time.now, logger };
  const learned = learnedLimit(limit, { ...shared, ...options });
  const app = express()
    .use(windows.map((window) => rateLimiter({ ...shared, status, window, limit: learned })))
    .get('/:status', (req, res) => res.sendStatus(Number(req.params.status)));
  server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  const send = async (address, path, count = 1, headers = {}) => {
    let response;
    for (let i = 0; i < count; i++)
      response = await request(server).get(path.replace('#', i)).set(headers).set('X-Forwarded-For', address);
    return { status: response.status, limit: Number(response.headers['ratelimit-limit']) };
  };
  for (let client = 0; client < 50; client++) await send(`192.0.2.${client}`, '/200', 3);
  time.now += HOUR;
  return { learned, logger, send, time };
}

test('by default it reports once, and lowers nothing', async () => {
  const { learned, logger, send } = await trained();
  expect(await send(ODD, '/401', 20)).toEqual({ status: 401, limit: 100 });
  expect(learned.outliers()).toMatchObject([{ key: ODD, signal: 'errors', observed: 1, usual: 0.01, until: 2 * HOUR }]);
  expect(logger.warn.mock.calls).toEqual([[expect.stringContaining(`'${ODD}' is an outlier: 8 of 8 requests`)]]);
});

test("with enforce it lowers the outlier's limit for a while, and nobody else's", async () => {
  const onOutlier = jest.fn();
  const { learned, send, time } = await trained({ enforce: true, for: '10m', onOutlier });
  expect(await send(ODD, '/404', 9)).toEqual({ status: 429, limit: 5 });
  expect(await send('192.0.2.1', '/200')).toEqual({ status: 200, limit: 100 });
  expect(onOutlier.mock.calls).toEqual([learned.outliers()]);
  time.now += 600_000;
  expect(await send(ODD, '/200')).toEqual({ status: 200, limit: 100 });
  expect(learned.outliers()).toEqual([]);
});

test('it never raises a limit', async () => {
  const { learned, send } = await trained({ enforce: true, min: 500 }, { limit: async () => 30 });
  expect((await send(ODD, '/404', 9)).limit).toBe(30);
  expect(learned.outliers()).toHaveLength(1);
});

test("refusals, the server's faults and query strings are not held against a client", async () => {
  const { learned, send } = await trained({}, { limit: 10, status: 403 });
  await send(ODD, '/500', 10);
  expect((await send(ODD, '/200?page=#', 15)).status).toBe(403);
  expect(learned.outliers()).toEqual([]);
});

test('a request counts once, however many limiters ask', async () => {
  const { learned, send } = await trained({}, { windows: ['1m', '1h'] });
  await send(ODD, '/404', 7);
  expect(learned.outliers()).toEqual([]);
  await send(ODD, '/404');
  expect(learned.outliers()).toHaveLength(1);
});

test('a verdict follows a credential across addresses, and does not show it', async () => {
  const { learned, logger, send } = await trained({ key: 'auth', enforce: true });
  await send(ODD, '/404', 8, { Authorization: 'Bearer s3cret' });
  expect((await send('192.0.2.201', '/200', 1, { Authorization: 'bearer s3cret' })).limit).toBe(5);
  expect(JSON.stringify([learned.outliers(), logger.warn.mock.calls])).not.toContain('s3cret');
});

test('a failing onOutlier harms no request', async () => {
  const { logger, send } = await trained({ onOutlier: () => Promise.reject(new Error('no pager')) });
  expect((await send(ODD, '/404', 10)).status).toBe(404);
  expect(logger.warn.mock.calls).toEqual([[expect.stringContaining('`onOutlier`')]]);
});

test.each([
  ['many', {}, 'WEIR_INVALID_ARGUMENT', '`limit`'],
  [10, { enforce: 'maybe' }, 'WEIR_INVALID_OPTION', '`enforce`'],
  [10, { for: 0 }, 'WEIR_INVALID_OPTION', '`for`'],
  [10, { key: 'cookie' }, 'WEIR_INVALID_OPTION', '`key`'],
  [10, { trustProxy: true }, 'WEIR_INVALID_OPTION', '`trustProxy`'],
  [10, { redis: 'redis://localhost' }, 'WEIR_UNKNOWN_OPTION', '`redis`'],
])('learnedLimit(%p, %j) is refused at construction', (limit, options, code, words) => {
  expect(() => learnedLimit(limit, options)).toThrow(
    expect.objectContaining({ code, message: expect.stringContaining(words) }),
  );
});
