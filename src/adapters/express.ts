import { IncomingMessage, type ServerResponse } from 'node:http';
import type { NextFunction, Request, Response } from 'express';
import type { Maybe } from '../base';
import { type Routing, type RuleOptions, refuseUncalled, type Unsettable, type Widened } from '../config';
import {
  type FrameworkTrust,
  Gate,
  type HttpOptions,
  type Key,
  type LoginOptions,
  loadLogins,
  readHttpOptions,
} from '../http';
import type { Decision, Limiter } from '../limiter';
import { limitRequest, NodeExchange } from './node';

export type { Request, Response };

declare global {
  namespace Express {
    interface Request {
      /** The decision of the last limiter that counted this request. If none did, it has no `rules`. */
      rateLimit: Decision;
    }
  }
}

interface HandlerOption {
  /** Answers a refusal yourself. The headers and the status are already set. Default: sends `message`. */
  handler?: (req: Request, res: Response, next: NextFunction, decision: Decision) => unknown;
}

/** For `rateLimiter`. Function options are given the request and the response. */
export type RateLimiterOptions = HttpOptions<Request, Response> & Unsettable<HandlerOption>;

/** For `loginLimiter`. */
export type LoginLimiterOptions = LoginOptions<Request, Response> & Unsettable<HandlerOption>;

/** One limit of a middleware. */
export type Rule = RuleOptions<Request, Key<Request, Response>, Response>;

export interface RateLimiterMiddleware {
  // Not a RequestHandler, whose types for `req.params` and the rest would replace those of the route that it is on.
  (req: IncomingMessage, res: ServerResponse, next: NextFunction): void;
  /** The limiter beneath. It takes a client as an operator knows it: an address, a user id, a token. */
  readonly limiter: Limiter<IncomingMessage>;
}

export interface LoginLimiterMiddleware extends RateLimiterMiddleware {
  /**
   * Counts one attempt, for a password check that is not a route of its own. Check `allowed`, then the password. It is
   * a failure unless you call the decision's `succeed`.
   */
  attempt(req: IncomingMessage, name: unknown): Promise<Decision>;
}

/** What Express's routers have, in versions 4 and 5. */
interface Router {
  caseSensitive?: boolean;
  strict?: boolean;
  stack?: { name: string; handle: Router }[];
}

/** A mounted app hides its router, which may be of either kind. */
function ignoresSpelling({ caseSensitive, strict, stack = [] }: Router): boolean {
  return (
    !caseSensitive && !strict && stack.every(({ name, handle }) => name !== 'mounted_app' && ignoresSpelling(handle))
  );
}

export class ExpressExchange extends NodeExchange {
  routing(): Routing {
    const { baseUrl, app } = this.req as { baseUrl?: string; app?: { _router?: Router; router: Router } };
    return { mountPath: baseUrl, ignoresSpelling: app && (() => ignoresSpelling(app._router ?? app.router)) };
  }

  override frameworkTrust(): FrameworkTrust {
    const { app } = this.req as Request;
    const setting: unknown = app?.get('trust proxy');
    if (setting === true) return 'all';
    // The app's own function gets what Express gives it. A list of addresses also matches one that has a port.
    if (typeof setting === 'function') return (address, hop, written) => setting(written || address, hop);
    return setting ? app.get('trust proxy fn') : setting === 0 ? 'none' : 'unset';
  }
}

const IS_BEFORE_NODE_24 = Number.parseInt(process.versions.node, 10) < 24;

/**
 * Speeds up a request on Node before 24. Express swaps the prototype of each request. From then on V8 makes a new
 * hidden class for every property that is added, as `req.rateLimit` is, and each read after it misses every cache.
 * Deleting a property turns the request into a hash table, where neither happens. The property is put straight back.
 */
export function steadyShape(req: IncomingMessage): void {
  // A mock has no such trouble, nor has a server that makes its requests from a class of its own.
  if (!IS_BEFORE_NODE_24 || req.constructor !== IncomingMessage) return;
  if (Object.getPrototypeOf(req) === IncomingMessage.prototype) return;
  const { httpVersionMinor } = req;
  if (Reflect.deleteProperty(req, 'httpVersionMinor')) req.httpVersionMinor = httpVersionMinor;
}

function exchangeOf(value: unknown): ExpressExchange | undefined {
  const req = value as Request | null | undefined;
  // The headers of a web `Request` cannot be read as fields, so all such requests would pass for one client.
  const isNodeLike = typeof req?.headers === 'object' && typeof req.headers.get !== 'function';
  return isNodeLike ? new ExpressExchange(req, req.res) : undefined;
}

function middlewareFor(gate: Gate): RateLimiterMiddleware {
  const middleware = (req: IncomingMessage, res: ServerResponse, next: NextFunction): Maybe<void> => {
    steadyShape(req);
    return limitRequest(gate, new ExpressExchange(req, res), res, next);
  };
  return Object.assign(middleware, { limiter: gate.limiter });
}

/**
 * Express middleware that limits requests. With no options: 20 a minute for each address, counted in memory.
 *
 * @example
 * app.use(rateLimiter({ limit: 100, window: '1m', redis: process.env.REDIS_URL }));
 */
export function rateLimiter<const Given = never>(
  options: RateLimiterOptions | Widened<Given, RateLimiterOptions> = {},
): RateLimiterMiddleware {
  refuseUncalled(options, 'rateLimiter');
  return middlewareFor(new Gate(readHttpOptions(options), { exchangeOf }));
}

/**
 * Express middleware that limits failed logins: 5 in 15 minutes for a name from one address, 50 in 15 minutes for an
 * address, and 100 a day for a name from everywhere. Mount it after the body parser. Where you check the password, call
 * `req.rateLimit.succeed()` or `req.rateLimit.fail()`.
 *
 * @example
 * app.post('/login', express.json(), loginLimiter({ username: (req) => req.body?.email }), logIn);
 */
export function loginLimiter<const Given = never>(
  options: LoginLimiterOptions | Widened<Given, LoginLimiterOptions> = {},
): LoginLimiterMiddleware {
  refuseUncalled(options, 'loginLimiter', "app.post('/login', loginLimiter({ username }), logIn)");
  const logins = new (loadLogins().Logins)(options, exchangeOf);
  return Object.assign(middlewareFor(logins.gate), { attempt: logins.attempt.bind(logins) });
}
