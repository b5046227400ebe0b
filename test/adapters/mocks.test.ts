// Requests as a unit test makes them.
import express from 'express';
import { FRAMEWORKS } from '../support/frameworks';
import { useLimiters } from '../support/stores';

const kit = useLimiters();
const response = () => ({ setHeader() {}, end() {} });

function passes(limit, req, res = response()) {
  const next = jest.fn();
  limit(req, res, next);
  expect(next).not.toHaveBeenCalledWith(expect.any(Error));
  return next.mock.calls.length === 1;
}

test.each([
  ['no socket', { headers: {} }],
  ['an empty socket', { headers: {}, socket: {} }],
  ['no headers either', {}],
])('with %s, each ip is a client', (_, rest) => {
  const limit = kit.middleware({ limit: 1 });
  const ips = ['192.0.2.1', '192.0.2.2', '::ffff:192.0.2.1'];
  expect(ips.map((ip) => passes(limit, { ip, ...rest }))).toEqual([true, true, false]);
  expect(kit.warnings).toEqual([]);
});

test('an `ip` may be a getter', () => {
  const limit = kit.middleware({ limit: 1 });
  const mockOf = (ip) => Object.defineProperty({ headers: {} }, 'ip', { get: () => ip });
  expect(['192.0.2.1', '192.0.2.2'].map((ip) => passes(limit, mockOf(ip)))).toEqual([true, true]);
});

test('on Fastify too', () => {
  const limit = kit.middleware({ limit: 1 }, FRAMEWORKS.Fastify.rateLimiter);
  const reply = { code: () => reply, header: () => reply, removeHeader: () => reply, send: () => reply };
  const ips = ['192.0.2.1', '192.0.2.2', '192.0.2.1'];
  expect(ips.map((ip) => passes(limit, { ip, headers: {} }, reply))).toEqual([true, true, false]);
});

test("Express's own `ip` is not believed for a client that has left, since it may come from a header", async () => {
  const app = express().set('trust proxy', true);
  const req = Object.assign(Object.create(app.request), { headers: { 'x-forwarded-for': '192.0.2.9' }, socket: {} });
  expect(req.ip).toBe('192.0.2.9');
  expect((await kit.middleware({ trustProxy: 0 }).limiter.consume(req)).key).toBe('@unknown');
});
