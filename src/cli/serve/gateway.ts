import { type IncomingMessage, METHODS, type ServerResponse } from 'node:http';
import { NodeExchange, writeAnswer } from '../../adapters';
import { ignore, type Logger, warnOnce } from '../../base';
import { Gate, readHttpOptions } from '../../http';
import type { Section } from './config';
import { mayBeUnder, readPath } from './paths';

/** A limiter has rules only for the methods that Node knows. Any other counts as this one, and is no way round. */
const STAND_IN_METHOD = 'UNSUBSCRIBE';

interface Route extends Section {
  gate: Gate;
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
      .map((section) => ({
        ...section,
        gate: new Gate(readHttpOptions({ ...section.options, logger }), () => undefined),
      }))
      .sort((one, other) => other.prefix.length - one.prefix.length);
  }

  /** It asks the store, since a limiter with no traffic would not know of an outage. */
  async isDegraded(): Promise<boolean> {
    const limiters = this.routes.map(({ gate }) => gate.limiter);
    await limiters[limiters.length - 1].storage.ping?.().catch(ignore);
    return limiters.some((limiter) => limiter.degraded);
  }

  /** Answers a refusal itself. It resolves to whether the request may pass. */
  async check(req: IncomingMessage, res: ServerResponse): Promise<boolean> {
    const method = (forwarded(req, 'x-forwarded-method') ?? req.method ?? '').toUpperCase();
    req.method = METHODS.includes(method) ? method : STAND_IN_METHOD;
    const target = forwarded(req, 'x-forwarded-uri');
    if (target === undefined && this.routes.length > 1)
      this.warn('a check came with no X-Forwarded-Uri, so `paths` could not apply to it. Have the proxy set it.');

    for (const { gate } of this.routesFor(req.method, target ?? '/')) {
      const answer = await gate.enter(new NodeExchange(req, res, req.method, target ?? '/'));
      if (!(await writeAnswer(req, res, answer))) return false;
    }
    return true;
  }

  async close(): Promise<void> {
    await Promise.all(this.routes.map(({ gate }) => gate.limiter.close()));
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
