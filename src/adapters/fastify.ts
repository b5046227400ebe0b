import type { FastifyReply, FastifyRequest } from 'fastify';
import { WeirError } from '../base';
import { type Routing, refuseUncalled, type Unsettable, type Widened } from '../config';
import {
  type FrameworkTrust,
  Gate,
  type HttpOptions,
  type LoginOptions,
  loadLogins,
  MAX_HOPS,
  readHttpOptions,
} from '../http';
import { type Decision, InternalDecision, type Limiter } from '../limiter';
import { limitRequest, NodeExchange, type Output } from './node';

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

/** For `rateLimiter`. Function options are given Fastify's request and reply. */
export type RateLimiterOptions = HttpOptions<FastifyRequest, FastifyReply> & Unsettable<HandlerOption>;

/** For `loginLimiter`. */
export type LoginLimiterOptions = LoginOptions<FastifyRequest, FastifyReply> & Unsettable<HandlerOption>;

export interface RateLimiterHook {
  // Loose, so that it fits a route with any types, on HTTP/2 too.
  (request: { raw: object }, reply: { raw: object }, done: Done): void;
  /** The limiter beneath. It takes a client as an operator knows it: an address, a user id, a token. */
  readonly limiter: Limiter<{ raw: object }>;
}

export interface LoginLimiterHook extends RateLimiterHook {
  /**
   * Counts one attempt, for a password check that is not a route of its own. Check `allowed`, then the password. It is
   * a failure unless you call the decision's `succeed`.
   */
  attempt(request: { raw: object }, name: unknown): Promise<Decision>;
}

/** Fastify does not show its `trustProxy`, but its `ips` says how far it would follow a chain of such addresses. */
function trusts(request: FastifyRequest, address: string, hop: number): boolean {
  const raw = { socket: { remoteAddress: address }, headers: { 'x-forwarded-for': `${address},`.repeat(hop + 1) } };
  return (Reflect.get(request, 'ips', { raw }) as string[]).length > hop + 1;
}

/** A reserved address, which only a setting that trusts everyone would believe. */
const NO_PROXY = '240.0.0.1';
const trustsAll = new WeakMap<object, boolean>();

/** A route of Fastify's as the segments of an entry: `/users/:id(^\d+)/*` is `users`, `:` and `*`. */
function segmentsOf(route: string): string[] {
  const parts = route.replace(/\((?:[^()]|\([^()]*\))*\)/g, '').split('/');
  return parts
    .filter(Boolean)
    .map((part) => (part.includes('*') ? '*' : part.includes(':') ? ':' : part.replace(/[^ -~]+/g, encodeURI)));
}

class FastifyExchange extends NodeExchange {
  constructor(request: FastifyRequest, reply?: FastifyReply) {
    // A unit test's request may have no `raw`.
    const raw = request.raw ?? request;
    super(raw, reply?.raw, raw.method, raw.url, request, reply);
    // A hook is made with no server at hand, so a request is the first to show the version.
    if (Number.parseInt(request.server?.version, 10) < 5)
      throw new WeirError('WEIR_INVALID_OPTION', 'express-weir/fastify needs Fastify 5 or later: upgrade it.');
  }

  routing(): Routing {
    const { url } = (this.request as FastifyRequest).routeOptions;
    return { handler: url === undefined ? undefined : segmentsOf(url) };
  }

  /** The app, since a request from `inject` has no socket's server. */
  override get server(): object | undefined {
    return (this.request as FastifyRequest).server;
  }

  override frameworkTrust(): FrameworkTrust {
    const request = this.request as FastifyRequest;
    if (!('ips' in request)) return 'unset';
    if (!trustsAll.has(request.server)) trustsAll.set(request.server, trusts(request, NO_PROXY, MAX_HOPS));
    return trustsAll.get(request.server) ? 'all' : (address, hop) => trusts(request, address, hop);
  }
}

function exchangeOf(value: unknown): FastifyExchange | undefined {
  const request = value as FastifyRequest | null | undefined;
  if (!request?.raw) return undefined;
  // A request has no link to its reply, so `limiter.peek(request)` takes the one that a limiter's hook was given.
  const { rateLimit } = request;
  const reply = rateLimit instanceof InternalDecision ? rateLimit.details.asked.subject.response : undefined;
  return new FastifyExchange(request, reply as FastifyReply | undefined);
}

/** Writes through the reply, and not its raw response, so that the app's hooks see a refusal. */
class FastifyOutput implements Output {
  constructor(private readonly reply: FastifyReply) {}

  set statusCode(status: number) {
    this.reply.code(status);
  }

  get headersSent(): boolean {
    return this.reply.sent;
  }

  getHeader(name: string): unknown {
    return this.reply.getHeader(name);
  }

  setHeader(name: string, value: string): void {
    this.reply.header(name, value);
  }

  removeHeader(name: string): void {
    this.reply.removeHeader(name);
  }

  end(text: string): void {
    // Fastify sets the length itself, since a hook may change the body.
    this.reply.removeHeader('Content-Length').send(Buffer.from(text));
  }
}

function hookFor(gate: Gate): RateLimiterHook {
  // A hook that calls `done` must not return a promise too.
  const hook = (request: FastifyRequest, reply: FastifyReply, done: Done): void => {
    void limitRequest(gate, new FastifyExchange(request, reply), new FastifyOutput(reply), done);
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
  refuseUncalled(options, 'rateLimiter', "app.addHook('onRequest', rateLimiter())");
  return hookFor(new Gate(readHttpOptions(options), { exchangeOf }));
}

/** A Fastify hook that limits failed logins. Use it as a `preHandler`, which runs once the body has been read. */
export function loginLimiter<const Given = never>(
  options: LoginLimiterOptions | Widened<Given, LoginLimiterOptions> = {},
): LoginLimiterHook {
  refuseUncalled(options, 'loginLimiter', '{ preHandler: loginLimiter({ username }) }');
  const logins = new (loadLogins().Logins)(options, exchangeOf);
  return Object.assign(hookFor(logins.gate), { attempt: logins.attempt.bind(logins) });
}
