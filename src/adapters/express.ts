import { IncomingMessage, type ServerResponse } from 'node:http';
import type { NextFunction, Request, RequestHandler, Response } from 'express';
import { adopt, after, asError, ignore, type Maybe, warn } from '../base';
import type { RuleOptions, Unsettable, Widened } from '../config';
import {
  type Answer,
  type FrameworkTrust,
  Gate,
  type HttpOptions,
  type HttpSettings,
  type Key,
  type LoginOptions,
  readHttpOptions,
  readLoginOptions,
} from '../http';
import { type Decision, type Limiter, MADE_IN_HANDLER } from '../limiter';
import { NodeExchange, writeAnswer } from './node';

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

/** For `rateLimiter`. Function options are given the request. */
export type RateLimiterOptions = HttpOptions<Request, Response> & Unsettable<HandlerOption>;

/** For `loginLimiter`. */
export type LoginLimiterOptions = LoginOptions<Request, Response> & Unsettable<HandlerOption>;

/** One limit of a middleware. */
export type Rule = RuleOptions<Request, Key<Request>>;

export interface RateLimiterMiddleware {
  // Not a RequestHandler, whose types for `req.params` and the rest would replace those of the route that it is on.
  (req: IncomingMessage, res: ServerResponse, next: NextFunction): void;
  /** The limiter beneath. It takes a client as an operator knows it: an address, a user id, a token. */
  readonly limiter: Limiter<IncomingMessage>;
}

export class ExpressExchange extends NodeExchange {
  override frameworkTrust(): FrameworkTrust {
    const { app } = this.req as Request;
    const setting: unknown = app?.get('trust proxy');
    if (setting === true) return 'all';
    // The app's own function gets what Express gives it. A list of addresses also matches one that has a port.
    if (typeof setting === 'function') return (address, hop, written) => setting(written || address, hop);
    return setting ? app.get('trust proxy fn') : setting === 0 ? 'none' : 'unset';
  }
}

/** Node 24 has no such trouble, and there the cure would only cost time. */
const CHURNS_SHAPES = Number.parseInt(process.versions.node, 10) < 24;

/**
 * Express swaps the prototype of each request. From then on V8 makes a new hidden class for every property that is
 * added, as `req.rateLimit` is, and each read after it misses every cache. Deleting a property turns the request into
 * a plain table, where neither happens. The property is put straight back, so only its place among the keys changes.
 */
export function steadyShape(req: IncomingMessage): void {
  // Not so for a mock, nor on a server that makes its requests from a class of its own.
  if (!CHURNS_SHAPES || req.constructor !== IncomingMessage || Object.getPrototypeOf(req) === IncomingMessage.prototype)
    return;
  const { httpVersionMinor } = req;
  if (Reflect.deleteProperty(req, 'httpVersionMinor')) req.httpVersionMinor = httpVersionMinor;
}

function exchangeOf(value: unknown): ExpressExchange | undefined {
  const req = value as Request | null | undefined;
  return typeof req?.headers === 'object' ? new ExpressExchange(req, req.res as Response) : undefined;
}

/** A handler may pass the request on, and the route's answer must not go out as a refusal. */
function passingOn(res: Response, next: NextFunction): NextFunction {
  return (error?: unknown) => {
    const isError = error && error !== 'route' && error !== 'router';
    if (!isError && !res.headersSent) {
      res.statusCode = 200;
      res.removeHeader('Retry-After');
    }
    next(error);
  };
}

/** The servers that have had their one warning about a limiter made in a handler. */
const warnedServers = new WeakSet<object>();

function middlewareFor(settings: HttpSettings): RateLimiterMiddleware {
  const gate = new Gate(settings, exchangeOf);
  const { handler, logger } = settings;
  // No request can arrive in the tick in which an app is set up, so a limiter that meets one then was made for it.
  let isNewborn = settings.name === undefined;
  void Promise.resolve().then(() => {
    isNewborn = false;
  });
  const warnOfBirth = (req: IncomingMessage): void => {
    const { server } = (req.socket ?? {}) as { server?: object };
    if (!(req instanceof IncomingMessage) || !server || warnedServers.has(server)) return;
    warnedServers.add(server);
    warn(logger, MADE_IN_HANDLER);
  };

  const middleware: RequestHandler = (req, res, next) => {
    const write = (answer: Answer): Maybe<boolean> =>
      writeAnswer(
        req,
        res,
        answer,
        handler && (() => adopt(handler(req, res, passingOn(res, next), answer.decision), ignore)),
      );
    let passes: Maybe<boolean>;
    try {
      steadyShape(req);
      if (isNewborn) warnOfBirth(req);
      passes = after(gate.enter(new ExpressExchange(req, res)), write);
    } catch (error) {
      return next(asError(error));
    }
    if (typeof passes === 'boolean') return passes ? next() : undefined;
    return passes.then(
      (passed) => (passed ? next() : undefined),
      (error: unknown) => next(asError(error)),
    );
  };
  return Object.assign(middleware as RateLimiterMiddleware, { limiter: gate.limiter });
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
  return middlewareFor(readHttpOptions(options));
}

/**
 * Express middleware that limits failed logins: 5 in 15 minutes for a name from one address, 50 in 15 minutes for an
 * address, and 100 a day for a name from everywhere. Mount it after the body parser.
 *
 * @example
 * app.post('/login', express.json(), loginLimiter({ username: (req) => req.body?.email }), logIn);
 */
export function loginLimiter<const Given = never>(
  options: LoginLimiterOptions | Widened<Given, LoginLimiterOptions>,
): RateLimiterMiddleware {
  return middlewareFor(readLoginOptions(options));
}
