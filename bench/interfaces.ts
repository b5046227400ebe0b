import type { RequestHandler } from 'express';
import * as weir from 'express-weir';
import * as fastify from 'express-weir/fastify';
import * as fetch from 'express-weir/fetch';
import type { Feature } from './feature-list';
import { caller } from './load';

/** One way to use a feature. `ask` says whether the client's request was admitted. */
interface Interface {
  limiter: weir.Limiter<never>;
  ask(address: string, client: number): boolean | Promise<boolean>;
}

function viaConsume({ call, afterwards }: Feature, settings: object): Interface {
  const limiter = weir.createLimiter(settings);
  const decide = call?.(limiter) ?? ((key: string) => limiter.consume(key));
  const ask = async (address: string): Promise<boolean> => {
    const decision = await decide(address);
    if (typeof decision === 'boolean') return decision;
    if (afterwards) await afterwards(decision);
    return decision.allowed && !decision.degraded;
  };
  return { limiter, ask };
}

function viaHandler({ url, headers }: Feature, limiter: Interface['limiter'], handler: RequestHandler): Interface {
  const send = caller(handler, url);
  return { limiter, ask: (address, client) => send(address, headers?.(client)) };
}

function viaExpress(feature: Feature, settings: object): Interface {
  const middleware = (feature.isLogin ? weir.loginLimiter : weir.rateLimiter)(settings as never);
  return viaHandler(feature, middleware.limiter, (req, res, next) =>
    middleware(req, res, (error?: unknown) => {
      feature.afterwards?.(req.rateLimit);
      next(error);
    }),
  );
}

/** The request and the reply are stand-ins over Node's own, so that Fastify's routing is not in the figure. */
function viaFastify(feature: Feature, settings: object): Interface {
  const hook = (feature.isLogin ? fastify.loginLimiter : fastify.rateLimiter)(settings as never);
  const routeOptions = { url: (feature.url ?? '/').split('?')[0] };
  const handler: RequestHandler = (raw, res, next) =>
    new Promise<void>((refused) => {
      const request = { raw, method: raw.method, headers: raw.headers, routeOptions, rateLimit: undefined as never };
      const reply = {
        raw: res,
        code: (status: number) => res.status(status),
        header: (name: string, value: string) => res.setHeader(name, value),
        removeHeader: () => reply,
        send: () => refused(),
      };
      hook(request, reply, (error) => {
        feature.afterwards?.(request.rateLimit);
        next(error);
      });
    });
  return viaHandler(feature, hook.limiter, handler);
}

function viaFetch({ isLogin, url = '/', headers, afterwards }: Feature, settings: object): Interface {
  const limit = (isLogin ? fetch.loginLimiter : fetch.rateLimiter)(settings as never);
  const respond = (decision: weir.Decision): Response => {
    afterwards?.(decision);
    return new Response(null, { headers: { 'Content-Type': 'text/plain' } });
  };
  const ask = async (address: string, client: number): Promise<boolean> => {
    const request = new Request(`http://localhost${url}`, { headers: headers?.(client) as Record<string, string> });
    return (await limit(request, respond, { address })).ok;
  };
  return { limiter: limit.limiter, ask };
}

export const INTERFACES = { consume: viaConsume, Express: viaExpress, Fastify: viaFastify, fetch: viaFetch };
