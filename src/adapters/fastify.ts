import type { FastifyReply, FastifyRequest } from 'fastify';
import { adopt, after, asError, ignore, type Maybe } from '../base';
import type { Unsettable, Widened } from '../config';
import {
  type Answer,
  EXPOSE_HEADERS,
  exposing,
  type FrameworkTrust,
  Gate,
  type HttpOptions,
  type HttpSettings,
  type LoginOptions,
  MAX_HOPS,
  readHttpOptions,
  readLoginOptions,
} from '../http';
import type { Decision, Limiter } from '../limiter';
import { NodeExchange } from './node';

declare module 'fastify' {
  interface FastifyRequest {
    /** The decision of the last limiter that counted this request. If none did, it has no `rules`. */
    rateLimit: Decision;
  }
}

type Done = (error?: Error) => void;

interface HandlerOption {
  /** Answers a refusal yourself. The headers and the status are already set. Default: sends `message`. */
  handler?: (request: FastifyRequest, reply: FastifyReply, done: Done, decision: Decision) => unknown;
}

/** For `rateLimiter`. Function options are given Fastify's request. */
export type RateLimiterOptions = HttpOptions<FastifyRequest, FastifyReply> & Unsettable<HandlerOption>;

/** For `loginLimiter`. */
export type LoginLimiterOptions = LoginOptions<FastifyRequest, FastifyReply> & Unsettable<HandlerOption>;

export interface RateLimiterHook {
  // Loose, so that it fits a route with any types, on HTTP/2 too.
  (request: { raw: object }, reply: { raw: object }, done: Done): void;
  /** The limiter beneath. It takes a client as an operator knows it: an address, a user id, a token. */
  readonly limiter: Limiter<{ raw: object }>;
}

/** Fastify does not show its `trustProxy`, but its `ips` says how far it would follow a chain of such addresses. */
function trusts(request: FastifyRequest, address: string, hop: number): boolean {
  const raw = { socket: { remoteAddress: address }, headers: { 'x-forwarded-for': `${address},`.repeat(hop + 1) } };
  return (Reflect.get(request, 'ips', { raw }) as string[]).length > hop + 1;
}

/** A reserved address, which only a setting that trusts everyone would believe. */
const NO_PROXY = '240.0.0.1';
const trustsAll = new WeakMap<object, boolean>();

class FastifyExchange extends NodeExchange {
  constructor(
    private readonly own: FastifyRequest,
    private readonly reply: FastifyReply,
  ) {
    super(own.raw, reply?.raw);
  }

  override get request(): FastifyRequest {
    return this.own;
  }

  override get response(): FastifyReply {
    return this.reply;
  }

  /** With those that an earlier hook has set. */
  override header(name: string): string | undefined {
    return this.own.headers[name]?.toString();
  }

  override frameworkTrust(): FrameworkTrust {
    const { request } = this;
    if (!('ips' in request)) return 'unset';
    if (!trustsAll.has(request.server)) trustsAll.set(request.server, trusts(request, NO_PROXY, MAX_HOPS));
    return trustsAll.get(request.server) ? 'all' : (address, hop) => trusts(request, address, hop);
  }
}

function exchangeOf(value: unknown): FastifyExchange | undefined {
  const request = value as FastifyRequest | null | undefined;
  return request?.raw ? new FastifyExchange(request, undefined as never) : undefined;
}

/** A handler may pass the request on, and the route's answer must not go out as a refusal. */
function passingOn(reply: FastifyReply, done: Done): Done {
  return (error) => {
    if (!error) reply.code(200).removeHeader('Retry-After');
    done(error);
  };
}

function hookFor(settings: HttpSettings): RateLimiterHook {
  const gate = new Gate(settings, exchangeOf);
  const { handler } = settings;

  /** Says whether the request goes on. */
  const write = (request: FastifyRequest, reply: FastifyReply, done: Done, answer: Answer): Maybe<boolean> => {
    const { decision, headers, exposed, refusal, isAbandoned } = answer;
    request.rateLimit = decision;
    for (const [name, value] of headers) reply.header(name, value);
    if (exposed.length > 0) reply.header(EXPOSE_HEADERS, exposing(reply.getHeader(EXPOSE_HEADERS), exposed));
    // Something else, such as a timeout, may have answered while the store was deciding.
    if (!refusal || reply.sent) return !refusal && !isAbandoned;
    reply.code(refusal.status).headers(Object.fromEntries(refusal.headers));
    const sent =
      handler && refusal.isForHandler
        ? adopt(handler(request, reply, passingOn(reply, done), decision), ignore)
        : after(refusal.body(), ({ type, text }) => void reply.type(type).send(Buffer.from(text)));
    return after(sent, () => false);
  };

  const hook = (request: FastifyRequest, reply: FastifyReply, done: Done): void => {
    let passes: Maybe<boolean>;
    try {
      passes = after(gate.enter(new FastifyExchange(request, reply)), (answer) => write(request, reply, done, answer));
    } catch (error) {
      done(asError(error));
      return;
    }
    if (passes === true) done();
    else if (passes)
      passes.then(
        (passed) => passed && done(),
        (error: unknown) => done(asError(error)),
      );
  };
  return Object.assign(hook as RateLimiterHook, { limiter: gate.limiter });
}

/**
 * A Fastify hook that limits requests. With no options: 20 a minute for each address, counted in memory.
 *
 * @example
 * app.addHook('onRequest', rateLimiter({ limit: 100, window: '1m', redis: process.env.REDIS_URL }));
 */
export function rateLimiter<const Given = never>(
  options: RateLimiterOptions | Widened<Given, RateLimiterOptions> = {},
): RateLimiterHook {
  return hookFor(readHttpOptions(options));
}

/** A Fastify hook that limits failed logins. Use it as a `preHandler`, which runs once the body has been read. */
export function loginLimiter<const Given = never>(
  options: LoginLimiterOptions | Widened<Given, LoginLimiterOptions>,
): RateLimiterHook {
  return hookFor(readLoginOptions(options));
}
