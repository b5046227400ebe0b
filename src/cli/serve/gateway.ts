import { type IncomingMessage, METHODS, type ServerResponse } from 'node:http';
import type { Request, Response } from 'express';
import { type Logger, warnOnce } from '../../base/logger';
import type { RateLimiterMiddleware } from '../../http/options';
import { rateLimiter } from '../../http/rate-limiter';
import type { Section } from './config';
import { mayBeUnder, readPath } from './paths';

/** A limiter has rules only for the methods that Node knows. Any other counts as this one, and is no way round. */
const STAND_IN_METHOD = 'UNSUBSCRIBE';

interface Route extends Section {
  middleware: RateLimiterMiddleware;
}

/** The last, since a proxy that adds to a header puts its own value after the client's. */
function forwarded(req: IncomingMessage, header: string): string | undefined {
  return req.headersDistinct[header]?.at(-1) || undefined;
}

/** Puts the request that a proxy asks about through the limiters of its path. */
export class Gateway {
  /** The longest path first. */
  private readonly routes: Route[];
  private readonly warn: (message: string) => void;

  constructor(sections: Section[], logger: Logger) {
    this.warn = warnOnce(logger);
    this.routes = sections
      .map((section) => ({ ...section, middleware: rateLimiter({ ...section.options, logger }) }))
      .sort((one, other) => other.prefix.length - one.prefix.length);
  }

  get degraded(): boolean {
    return this.routes.some(({ middleware }) => middleware.limiter.degraded);
  }

  /** Answers a refusal itself. Calls `done` if the request may pass, or with an error. */
  check(req: IncomingMessage, res: ServerResponse, done: (error?: unknown) => void): void {
    const method = (forwarded(req, 'x-forwarded-method') ?? req.method ?? '').toUpperCase();
    req.method = METHODS.includes(method) ? method : STAND_IN_METHOD;
    const target = forwarded(req, 'x-forwarded-uri');
    if (target === undefined && this.routes.length > 1)
      this.warn('a check came with no X-Forwarded-Uri, so `paths` could not apply to it. Have the proxy set it.');

    const waiting = this.routesFor(req.method, target ?? '/');
    const next = (error?: unknown): void => {
      const route = waiting.shift();
      if (error || !route) done(error);
      // With `trustProxy` set and no function options, the middleware needs nothing that Express adds to these.
      else route.middleware(req as Request, res as Response, next);
    };
    next();
  }

  async close(): Promise<void> {
    await Promise.all(this.routes.map(({ middleware }) => middleware.limiter.close()));
  }

  /** One route for a plain path. One that servers read in different ways takes every route that it could mean. */
  private routesFor(method: string, target: string): Route[] {
    const path = readPath(target);
    const routes: Route[] = [];
    for (const route of this.routes) {
      if (route.methods?.includes(method) === false || !mayBeUnder(path, route.prefix)) continue;
      routes.push(route);
      if (route.prefix.length <= path.certain) break;
    }
    return routes;
  }
}
