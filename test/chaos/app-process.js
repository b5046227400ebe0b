// One process of the app under test, with a route for each limiter. It answers commands from support/worker.ts.
const { once } = require('node:events');
const express = require('express');
const { rateLimiter } = require('../../dist');

const { url, library, limiters } = JSON.parse(process.argv[2]);

const errors = [];
const note = (error) => errors.push(error.message);

function connect() {
  const { Redis, createClient } = require(library);
  if (Redis) return new Redis(url).on('error', note);
  // As docs/failures.md says. Version 5 would write a queued command to the dead socket, and never be ready again.
  const client = createClient({ url, disableOfflineQueue: library === 'redis5' }).on('error', note);
  client.connect();
  return client;
}

const redis = library ? connect() : url;

const app = express();
const middlewares = limiters.map((options) => {
  const middleware = rateLimiter({
    ...options,
    redis,
    key: (req) => req.params.client,
    logger: { warn() {} },
    handler: (req, res) => res.status(429).json({ degraded: req.rateLimit.degraded }),
  });
  app.get(`/${options.name}/:client`, middleware, (req, res) => res.json({ degraded: req.rateLimit.degraded }));
  return middleware;
});

const commands = {
  async listen() {
    const server = app.listen(0, '127.0.0.1');
    await once(server, 'listening');
    return server.address().port;
  },
  isDegraded: () => middlewares.some(({ limiter }) => limiter.degraded),
  async diagnosis() {
    const cause = await middlewares[0].limiter.ready().catch((error) => error.message);
    return {
      library,
      cause,
      status: redis.status ?? { isOpen: redis.isOpen, isReady: redis.isReady },
      errors: errors.slice(-5),
    };
  },
  close: () => Promise.all(middlewares.map(({ limiter }) => limiter.close())),
};

process.on('message', async ({ id, command }) => process.send({ id, result: await commands[command]() }));
