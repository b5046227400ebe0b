import { once } from 'node:events';
import { createServer } from 'node:http';
import express from 'express';
import request from 'supertest';

const servers = [];

afterEach(() => {
  for (const server of servers.splice(0)) {
    server.closeAllConnections();
    server.close();
  }
});

/** Serves an app on loopback until the test ends, and returns a client for it. */
export async function serve(app) {
  const server = createServer(app).listen(0, '127.0.0.1');
  servers.push(server);
  await once(server, 'listening');
  return request(server);
}

/** An app whose every path answers with the request's decision, and whose errors show their code. */
export function appWith(handlers, makeApp = express) {
  const app = makeApp();
  app.use(handlers);
  app.use((req, res) => res.json(req.rateLimit ?? {}));
  app.use((error, _req, res, _next) =>
    res.status(error.status ?? 500).json({ code: error.code, message: error.message }),
  );
  return app;
}

export const clientFor = (...handlers) => serve(appWith(handlers));

/** The statuses of `count` requests made one after another. */
export async function statuses(count, send) {
  const seen = [];
  for (let index = 0; index < count; index++) seen.push((await send(index)).status);
  return seen;
}

/** A handler that keeps requests waiting until the test lets them go on. */
export function holder() {
  const held = [];
  return Object.assign((req, res, next) => held.push({ req, res, next }), { held });
}
