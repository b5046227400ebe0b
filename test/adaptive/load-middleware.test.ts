import express from 'express';
import { createLimiter, rateLimiter } from 'express-weir';
import { scaleWithLoad, shedLoad } from 'express-weir/adaptive';
import express4 from 'express4';
import request from 'supertest';
import { watchLoop } from '../../src/adaptive/load/loop-watch';

jest.mock('../../src/adaptive/load/loop-watch');

const loop = { level: 0, refused: [] };
beforeEach(() => {
  Object.assign(loop, { level: 0, refused: [] });
  jest.mocked(watchLoop).mockReturnValue({ level: () => loop.level, refuses: (level) => loop.refused.includes(level) });
});

function serve(middleware, framework = express) {
  return request(
    framework()
      .use(middleware)
      .use((_req, res) => res.send('ok'))
      .use((error, _req, res, _next) => res.status(500).send(error.code ?? error.message)),
  );
}

describe.each([
  ['5', express],
  ['4', express4],
])('shedLoad on Express %s', (_version, framework) => {
  test('a refusal is a 503 that says when to retry', async () => {
    const client = serve(shedLoad(), framework);
    await client.get('/').expect(200);
    loop.refused = ['normal'];
    await client
      .get('/')
      .expect('Retry-After', '5')
      .expect('Cache-Control', 'no-store')
      .expect(503, { success: false, message: 'The server is overloaded. Try again in 5 seconds.', retryAfter: 5 });
    const { body } = await client.get('/').accept('application/problem+json');
    expect(body).toMatchObject({
      type: 'https://iana.org/assignments/http-problem-types#temporary-reduced-capacity',
      status: 503,
    });
  });

  test.each([
    ['low', 503],
    ['critical', 200],
    [() => 'low', 503],
    [async () => 'low', 503],
    [async () => 'critical', 200],
    [() => undefined, 200],
  ])('priority %p gets %i while low is refused', async (priority, status) => {
    loop.refused = ['low'];
    await serve(shedLoad({ priority }), framework).get('/').expect(status);
  });

  test.each([
    [() => 'urgent', 'WEIR_INVALID_RESULT'],
    [async () => 3, 'WEIR_INVALID_RESULT'],
    [() => Promise.reject(undefined), 'WEIR_INVALID_RESULT'],
    [() => JSON.parse('{'), /JSON/],
  ])('a faulty priority function goes to the error handler (%#)', async (priority, text) => {
    await serve(shedLoad({ priority }), framework).get('/').expect(500).expect(text);
  });
});

describe('scaleWithLoad', () => {
  test.each([
    [100, {}, [100, 55, 10]],
    ['100', { min: 40 }, [100, 70, 40]],
    [1, {}, [1, 1, 1]],
    [0, {}, [0, 0, 0]],
    [5, { min: 50 }, [5, 5, 5]],
    [async () => 20, {}, [20, 11, 2]],
  ])('%p with %j at no, half and full pressure is %j', async (limit, options, expected) => {
    const scaled = scaleWithLoad(limit, options);
    const limits = [];
    for (loop.level of [0, 0.5, 1]) limits.push(await scaled());
    expect(limits).toEqual(expected);
  });

  test("a middleware's limit goes down and comes back, and usage stays", async () => {
    const client = serve(rateLimiter({ limit: scaleWithLoad(10), clock: () => 0 }));
    await client.get('/').expect('RateLimit-Limit', '10');
    loop.level = 1;
    await client.get('/').expect(429).expect('RateLimit-Limit', '1');
    loop.level = 0;
    await client.get('/').expect(200).expect('RateLimit-Remaining', '8');
  });

  test('it serves createLimiter too', async () => {
    loop.level = 1;
    const limiter = createLimiter({ limit: scaleWithLoad((key) => (key === 'pro' ? 500 : 50)) });
    expect((await limiter.consume('pro')).limit).toBe(50);
  });

  test('nonsense from a limit function is an error', () => {
    expect(scaleWithLoad(() => -1)).toThrow(expect.objectContaining({ code: 'WEIR_INVALID_RESULT' }));
  });
});

test.each([
  [() => shedLoad({ priority: 'high' }), 'WEIR_INVALID_OPTION', '`priority`'],
  [() => shedLoad({ targetDelay: 50 }), 'WEIR_INVALID_OPTION', 'A bare number is seconds'],
  [() => shedLoad({ maxLag: 70 }), 'WEIR_UNKNOWN_OPTION', '`maxLag`'],
  [() => scaleWithLoad(-1), 'WEIR_INVALID_ARGUMENT', '`limit`'],
  [() => scaleWithLoad(10, { min: 0 }), 'WEIR_INVALID_OPTION', '`min`'],
])('options are checked at construction (%#)', (make, code, words) => {
  expect(make).toThrow(expect.objectContaining({ code, message: expect.stringContaining(words) }));
});
