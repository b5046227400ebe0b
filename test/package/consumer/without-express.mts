// Two adapters share a count through node-redis, in a project that has neither Express nor its types.
import { Registry, register } from '@prometheus-io/client';
import { rateLimiter } from 'express-weir/fastify';
import { rateLimiter as fetchLimiter } from 'express-weir/fetch';
import { collectMetrics } from 'express-weir/prometheus';
import Fastify from 'fastify';
import { createClient, createCluster, createSentinel } from 'redis';

const redis = await createClient({ url: process.env.REDIS_URL }).connect();
const shared = { name: 'api', limit: 2, redis, prefix: process.env.PREFIX };
const hook = rateLimiter({ ...shared, skip: (request) => request.routeOptions.url === '/healthz' });
const limit = fetchLimiter({ ...shared, skip: (request) => request.headers.has('x-internal') });
for (const each of [hook, limit]) collectMetrics(each);

const app = Fastify().addHook('onRequest', hook);
app.get<{ Params: { id: string } }>(
  '/:id',
  { preHandler: [hook] },
  async ({ params, rateLimit }) => params.id + rateLimit.remaining,
);
const url = `${await app.listen({ port: 0, host: '127.0.0.1' })}/7`;

const statuses: number[] = [];
for (const _round of [1, 2]) {
  statuses.push((await fetch(url)).status);
  statuses.push(
    (await limit(new Request(url), ({ remaining }) => Response.json(remaining), { address: '127.0.0.1' })).status,
  );
}
console.log(`${statuses.join(' ')}, ${/outcome="allowed"} (\d+)/.exec(await register.metrics())?.[1]} allowed`);
await app.close();
await Promise.all([hook.limiter.close(), limit.limiter.close()]);
await redis.close();

export function onlyCompiled(): void {
  collectMetrics(hook, { registry: new Registry() });
  Fastify({ http2: true }).addHook('onRequest', rateLimiter({ redis: createCluster({ rootNodes: [] }) }));
  fetchLimiter({
    redis: createSentinel({ name: 'main', sentinelRootNodes: [] }),
    count: (_request, response) => response.status === 401,
    handler: (_request, response, next, { degraded }) => (degraded ? next() : new Response('Slow down', response)),
  });
  // @ts-expect-error: a Request has no `ip`.
  fetchLimiter({ key: (request) => request.ip });
  // @ts-expect-error: a reply has no `json`.
  rateLimiter({ handler: (_request, reply) => reply.json({}) });
}
