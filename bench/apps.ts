import { once } from 'node:events';
import type { Server } from 'node:http';
import express, { type RequestHandler } from 'express';
import { steadyShape } from '../src/adapters/express';
import { clientFor, createContender, type Setup, weirOptions } from './contenders';

/** The second is a control, which shows how much of our figure comes from making Express itself faster. */
export type AppSetup = 'no limiter' | 'only steadying the request' | Setup;

/** One small JSON route, behind one proxy. */
export interface App {
  server: Server;
  /** What its limiter has counted for a client. */
  used?(address: string): Promise<number>;
}

type Route = () => object;

const steady: RequestHandler = (req, _res, next) => {
  steadyShape(req);
  next();
};

async function expressApp(setup: AppSetup, route: Route): Promise<App> {
  const app = express().set('trust proxy', 1);
  const contender = typeof setup === 'string' ? undefined : await createContender(setup);
  if (contender) app.use(contender.middleware());
  if (setup === 'only steadying the request') app.use(steady);
  const server = app.get('/', (_req, res) => void res.json(route())).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { server, used: contender?.used };
}

async function fastifyApp(setup: AppSetup, route: Route): Promise<App> {
  const app = require('fastify')({ trustProxy: '127.0.0.1' });
  let used: App['used'];
  if (typeof setup !== 'string' && setup.library === 'express-weir') {
    const hook = require('express-weir/fastify').rateLimiter(await weirOptions(setup));
    app.addHook('onRequest', hook);
    used = async (address) => (await hook.limiter.peek(address)).used;
  } else if (typeof setup !== 'string') {
    const { limit: max, windows, redis } = setup;
    const options = { max, timeWindow: windows[0] * 1000, redis: redis && clientFor(setup), enableDraftSpec: true };
    // Its default cache would forget half of the clients.
    await app.register(require('@fastify/rate-limit'), { ...options, cache: 100_000 });
    const look = app.createRateLimit();
    used = async (ip) => max - (await look({ ip, routeOptions: {} }, { increment: false })).remaining;
  }
  await app.get('/', route).listen({ port: 0, host: '127.0.0.1' });
  return { server: app.server, used };
}

async function honoApp(setup: AppSetup, route: Route): Promise<App> {
  const [{ Hono }, { serve }] = await Promise.all([import('hono'), import('@hono/node-server')]);
  const app = new Hono().get('/', (c) => c.json(route()));
  const limit =
    typeof setup !== 'string' &&
    require('express-weir/fetch').rateLimiter({ ...(await weirOptions(setup)), trustProxy: 1 });
  const fetch = limit ? (request: Request) => limit(request, () => app.fetch(request)) : app.fetch;
  const server = serve({ fetch, port: 0, hostname: '127.0.0.1' }) as Server;
  await once(server, 'listening');
  return { server, used: limit ? async (address) => (await limit.limiter.peek(address)).used : undefined };
}

export const APPS = { express: expressApp, fastify: fastifyApp, hono: honoApp };
export type Framework = keyof typeof APPS;
