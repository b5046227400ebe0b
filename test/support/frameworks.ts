import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import fastifyCors from '@fastify/cors';
import { createAdaptorServer } from '@hono/node-server';
import { getConnInfo } from '@hono/node-server/conninfo';
import express from 'express';
import { loginLimiter, rateLimiter } from 'express-weir';
import { rateLimiter as fastifyLimiter, loginLimiter as fastifyLogins } from 'express-weir/fastify';
import { rateLimiter as fetchLimiter, loginLimiter as fetchLogins } from 'express-weir/fetch';
import express4 from 'express4';
import Fastify from 'fastify';
import { Hono } from 'hono';
import { cors } from 'hono/cors';

// The same app in each framework: CORS, the limiters, one route for every path, and an error handler.
// The route is `respond(path, decision)`, which gives a status, any headers, and a body of text or a stream of it.

const failure = ({ code, message }) => ({ code, message });

function onExpress(makeApp) {
  return {
    rateLimiter,
    loginLimiter,
    headerOf: (req, name) => req.headers[name],
    statusOf: (res) => res.statusCode,
    answer: (res, text) => res.send(text),
    async server(limits, respond) {
      const app = makeApp().use((_req, res, next) => {
        res.setHeader('Access-Control-Allow-Origin', '*');
        next();
      });
      app.use(limits, (req, res, next) => {
        respond(req.path, req.rateLimit).then(({ status, body, headers = {} }) => {
          res.set(headers);
          if (typeof body === 'string') res.status(status).end(body);
          else Readable.from(body).pipe(res.status(status));
        }, next);
      });
      return createServer(app.use((error, _req, res, _next) => res.status(500).json(failure(error))));
    },
  };
}

const onFastify = {
  rateLimiter: fastifyLimiter,
  loginLimiter: fastifyLogins,
  headerOf: (request, name) => request.headers[name],
  statusOf: (reply) => reply.statusCode,
  answer: (reply, text) => reply.send(text),
  async server(limits, respond) {
    const app = Fastify();
    await app.register(fastifyCors, { preflightContinue: true });
    for (const limit of limits) app.addHook('onRequest', limit);
    const method = ['GET', 'POST', 'DELETE'];
    app.route({
      method,
      url: '/*',
      handler: async (request, reply) => {
        const { status, body, headers = {} } = await respond(request.url.split('?')[0], request.rateLimit);
        return reply
          .code(status)
          .headers(headers)
          .send(typeof body === 'string' ? body : Readable.from(body));
      },
    });
    await app.setErrorHandler((error, _request, reply) => reply.code(500).send(failure(error))).ready();
    return app.server;
  },
};

const onHono = {
  rateLimiter: fetchLimiter,
  loginLimiter: fetchLogins,
  headerOf: (request, name) => request.headers.get(name),
  statusOf: (response) => response.status,
  answer: (response, text) => new Response(text, response),
  async server(limits, respond) {
    const app = new Hono().use((c, next) => (c.req.method === 'OPTIONS' ? next() : cors()(c, next)));
    for (const limit of limits) {
      app.use(async (c, next) => {
        const goOn = async (decision) => {
          c.set('rateLimit', decision);
          await next();
          return c.res;
        };
        const response = await limit(c.req.raw, goOn, { address: getConnInfo(c).remote.address });
        if (response !== c.res) c.res = response;
      });
    }
    app.all('*', async (c) => {
      const { status, body, headers } = await respond(c.req.path, c.get('rateLimit'));
      return c.body(typeof body === 'string' ? body : Readable.toWeb(Readable.from(body)), status, headers);
    });
    return createAdaptorServer({ fetch: app.onError((error, c) => c.json(failure(error), 500)).fetch });
  },
};

export const FRAMEWORKS = {
  'Express 4': onExpress(express4),
  'Express 5': onExpress(express),
  Fastify: onFastify,
  Hono: onHono,
};

const servers = [];

afterEach(() => {
  for (const server of servers.splice(0)) {
    server.closeAllConnections();
    server.close();
  }
});

/** Listens on loopback until the test ends, and returns the URL. */
export async function listen(server) {
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}
