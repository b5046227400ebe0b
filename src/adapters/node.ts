import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import { after, afterUserCall, asError, ignore, type Maybe } from '../base';
import {
  type Answer,
  type Body,
  type Ending,
  EXPOSE_HEADERS,
  type Exchange,
  exposing,
  type FrameworkTrust,
  type Gate,
  type Refusal,
} from '../http';
import { InternalDecision } from '../limiter';
import { isOver, whenOver } from './response-end';
import { ignoreSocketErrors, isUpgrade, isUpgradeOver, whenUpgradeOver } from './upgrade';

/** A unit test's request often has only an `ip`. On a real one that is an inherited getter, which may believe any header. */
function addressOfMock(request: object): string | undefined {
  const ip = Object.hasOwn(request, 'ip') ? (request as { ip: unknown }).ip : undefined;
  return typeof ip === 'string' ? ip : undefined;
}

const serverOf = ({ socket }: IncomingMessage): Partial<Server> | undefined =>
  (socket as { server?: Server } | undefined)?.server ?? undefined;

/** A request of Node's own HTTP server, which Express and Fastify stand on. */
export class NodeExchange implements Exchange {
  /** Read at once, since a socket forgets its address when it closes. */
  readonly peer: string | undefined;

  /** `request` and `response` are the framework's own, if it wraps those of Node. */
  constructor(
    protected readonly req: IncomingMessage,
    /** A request that is passed to `limiter.consume` may come with no response. */
    protected readonly res: ServerResponse | undefined,
    readonly method = req.method ?? '',
    readonly url = req.url ?? '/',
    readonly request: Pick<IncomingMessage, 'headers'> & { rateLimit?: unknown } = req,
    readonly response: unknown = res,
  ) {
    this.peer = req.socket?.remoteAddress ?? addressOfMock(request);
    if (isUpgrade(req)) ignoreSocketErrors(req);
  }

  get server(): object | undefined {
    return serverOf(this.req);
  }

  get isPeerLocal(): boolean {
    return typeof serverOf(this.req)?.address?.() === 'string';
  }

  get earlier(): InternalDecision | undefined {
    const { rateLimit } = this.request;
    return rateLimit instanceof InternalDecision ? rateLimit : undefined;
  }

  header(name: string): string | undefined {
    return this.request.headers?.[name]?.toString();
  }

  frameworkTrust(): FrameworkTrust {
    return 'unset';
  }

  isOver(): boolean {
    return this.res !== undefined && (isUpgrade(this.req) ? isUpgradeOver(this.req) : isOver(this.res));
  }

  onEnd(listener: (ending: Ending) => void): void {
    if (!this.res) return;
    if (isUpgrade(this.req)) whenUpgradeOver(this.req, this.res, listener);
    else whenOver(this.res, listener);
  }

  /** The client has gone, and nothing will be sent. Node closes any other connection by itself. */
  abandon(): void {
    if (isUpgrade(this.req)) this.req.socket.destroy();
  }
}

/** The part of Node's response that an answer is written to. */
export interface Output {
  statusCode: number;
  readonly headersSent: boolean;
  getHeader(name: string): unknown;
  setHeader(name: string, value: string): unknown;
  removeHeader(name: string): unknown;
  end(text: string): unknown;
}

type Next = (error?: Error) => void;

/** Sets an answer's headers, and the status and headers of its refusal. */
export function writeHead(res: Output, { headers, exposed, refusal }: Omit<Answer, 'decision'>): void {
  for (const [name, value] of headers) res.setHeader(name, value);
  if (exposed.length > 0) res.setHeader(EXPOSE_HEADERS, exposing(res.getHeader(EXPOSE_HEADERS), exposed));
  if (!refusal) return;
  res.statusCode = refusal.status;
  for (const [name, value] of refusal.headers) res.setHeader(name, value);
}

// Not Express's `res.send`, which would hash each refusal for an ETag and call text HTML.
export function sendBody(res: Output, { type, text }: Body): void {
  res.setHeader('Content-Type', type);
  res.setHeader('Content-Length', `${Buffer.byteLength(text)}`);
  res.end(text);
}

/** Answers with a refusal that no limiter decided. */
export function sendRefusal(res: ServerResponse, refusal: Refusal): Maybe<void> {
  writeHead(res, { headers: [], exposed: [], refusal });
  return after(refusal.body(), (body) => sendBody(res, body));
}

/** A `handler` may pass the request on, and the route's answer must not go out as a refusal. */
function passingOn(res: Output, refusal: Refusal, next: Next): (error?: unknown) => void {
  return (error) => {
    const isError = error && error !== 'route' && error !== 'router';
    refusal.isPassedOn = !isError;
    if (!isError && !res.headersSent) {
      res.statusCode = 200;
      res.removeHeader('Retry-After');
    }
    next(error as Error | undefined);
  };
}

/** Has the gate decide a request, writes the answer, and calls `next` if the request goes on or something fails. */
export function limitRequest(gate: Gate, exchange: NodeExchange, res: Output, next: Next): Maybe<void> {
  const { request, response } = exchange;
  const fail = (error: unknown): void => next(asError(error));
  const write = (answer: Answer): Maybe<void> => {
    const { decision, refusal, isAbandoned } = answer;
    try {
      request.rateLimit = decision;
      // Something else, such as a timeout, may have answered while the store was deciding.
      if (res.headersSent && refusal) return;
      if (!res.headersSent) writeHead(res, answer);
      if (refusal) {
        const { handler, message } = gate.settings;
        // A type that an earlier middleware set must not pass for one that the `message` function has chosen.
        if (typeof message === 'function') res.removeHeader?.('Content-Type');
        const sent =
          handler && refusal.isForHandler
            ? afterUserCall(handler(request, response, passingOn(res, refusal, next), decision), ignore)
            : after(
                refusal.body(() => res.getHeader?.('Content-Type')),
                (body) => sendBody(res, body),
              );
        return sent instanceof Promise ? sent.catch(fail) : undefined;
      }
    } catch (error) {
      return fail(error);
    }
    // Outside the `try`, so that `next` is never called twice.
    if (isAbandoned) exchange.abandon();
    else next();
  };

  let answer: Maybe<Answer>;
  try {
    answer = gate.enter(exchange);
  } catch (error) {
    return fail(error);
  }
  return answer instanceof Promise ? answer.then(write, fail) : write(answer);
}
