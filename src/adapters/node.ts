import type { IncomingMessage, ServerResponse } from 'node:http';
import { after, type Maybe } from '../base';
import {
  type Answer,
  type Body,
  type Ending,
  EXPOSE_HEADERS,
  type Exchange,
  exposing,
  type FrameworkTrust,
  type Refusal,
} from '../http';
import { InternalDecision } from '../limiter';
import { isOver, whenOver } from './response-end';

/** A request of Node's own HTTP server, which Express and Fastify stand on. */
export class NodeExchange implements Exchange {
  constructor(
    protected readonly req: IncomingMessage,
    protected readonly res: ServerResponse,
    readonly method = req.method ?? '',
    readonly url = req.url ?? '/',
  ) {}

  get request(): object {
    return this.req;
  }

  get response(): unknown {
    return this.res;
  }

  get peer(): string | undefined {
    return this.req.socket?.remoteAddress;
  }

  get isPeerLocal(): boolean {
    return (
      typeof (this.req.socket as { server?: { address?(): unknown } } | undefined)?.server?.address?.() === 'string'
    );
  }

  get earlier(): InternalDecision | undefined {
    const { rateLimit } = this.request as { rateLimit?: unknown };
    return rateLimit !== undefined && rateLimit instanceof InternalDecision ? rateLimit : undefined;
  }

  header(name: string): string | undefined {
    return this.req.headers[name]?.toString();
  }

  frameworkTrust(): FrameworkTrust {
    return 'unset';
  }

  isOver(): boolean {
    return isOver(this.res);
  }

  onEnd(listener: (ending: Ending) => void): void {
    whenOver(this.res, listener);
  }
}

/** Sets an answer's headers, and the status and headers of its refusal. */
export function writeHead(res: ServerResponse, { headers, exposed, refusal }: Omit<Answer, 'decision'>): void {
  for (const [name, value] of headers) res.setHeader(name, value);
  if (exposed.length > 0) res.setHeader(EXPOSE_HEADERS, exposing(res.getHeader(EXPOSE_HEADERS), exposed));
  if (!refusal) return;
  res.statusCode = refusal.status;
  for (const [name, value] of refusal.headers) res.setHeader(name, value);
}

// Not Express's `res.send`, which would hash each refusal for an ETag and call text HTML.
export function sendBody(res: ServerResponse, { type, text }: Body): void {
  res.setHeader('Content-Type', type);
  res.setHeader('Content-Length', `${Buffer.byteLength(text)}`);
  res.end(text);
}

/** Answers with a refusal that no limiter decided. */
export function sendRefusal(res: ServerResponse, refusal: Refusal): Maybe<void> {
  writeHead(res, { headers: [], exposed: [], refusal });
  return after(refusal.body(), (body) => sendBody(res, body));
}

/** Writes an answer, and says whether the request goes on. `handle` answers in place of a refusal's body. */
export function writeAnswer(
  req: object,
  res: ServerResponse,
  answer: Answer,
  handle?: () => Maybe<void>,
): Maybe<boolean> {
  const { decision, refusal, isAbandoned } = answer;
  (req as { rateLimit?: unknown }).rateLimit = decision;
  // Something else, such as a timeout, may have answered while the store was deciding.
  if (res.headersSent) return !refusal && !isAbandoned;
  writeHead(res, answer);
  if (!refusal) return !isAbandoned;
  const sent = handle && refusal.isForHandler ? handle() : after(refusal.body(), (body) => sendBody(res, body));
  return after(sent, () => false);
}
