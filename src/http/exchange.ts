import type { Maybe } from '../base';
import type { Subject } from '../config';
import type { InternalDecision } from '../limiter';

// All that passes between an adapter and the rest. An adapter describes a request as an `Exchange`, gives it to the
// gate, and writes the `Answer` in its framework's own way.

/**
 * What the framework says of the proxies in front: trust all, trust none, nothing said, or a test for each hop.
 * `written` is the hop as the header has it, which may be with a port, or empty for a Unix socket.
 */
export type FrameworkTrust = 'all' | 'none' | 'unset' | ((address: string, hop: number, written: string) => boolean);

/** How a response came to an end. */
export interface Ending {
  /** Undefined if the client left before the handler had ended the response. */
  status: number | undefined;
  /** The handler threw a redirect, as Next's `redirect()` does. The status is then 500, as for any throw. */
  isThrownRedirect?: boolean;
  /** Set if the client left with nothing sent, so the handler may still be at work. It calls back when that ends. */
  onHandlerEnd?(listener: (status?: number) => void): void;
}

/** One request and its response. */
export interface Exchange extends Subject {
  /** The address that the connection came from, as the platform spells it. */
  readonly peer: string | undefined;
  /** Whether a connection with no address came from this host, as one on a Unix socket does. */
  readonly isPeerLocal: boolean;
  /** Whether the platform never tells the peer. Then it is taken for the first of the proxies that are trusted. */
  readonly isPeerHidden?: boolean;
  /** The decision of the last limiter that this request has met so far. */
  readonly earlier: InternalDecision | undefined;
  /** `name` is in lower case. Repeated headers come joined by commas. */
  header(name: string): string | undefined;
  frameworkTrust(): FrameworkTrust;
  /** The server that took the request. A mock and a web `Request` have none. */
  readonly server?: object;
  /** Whether the response has been sent, or its client has gone. */
  isOver(): boolean;
  /** Calls `listener` once, when the response is over. */
  onEnd(listener: (ending: Ending) => void): void;
}

export type HeaderList = [name: string, value: string][];

export interface Body {
  /** The whole value of `Content-Type`. */
  type: string;
  text: string;
}

export interface Refusal {
  status: number;
  /** To be set beside those of the answer. */
  headers: HeaderList;
  /** The client is over a limit, so the `handler` option, if there is one, answers in place of `body`. */
  isForHandler: boolean;
  /** The adapter sets this if the `handler` lets the request in after all. */
  isPassedOn?: boolean;
  /**
   * Called once the status and the headers are set, since a `message` function may read or change them. `typeSet` gives
   * the `Content-Type` that such a function has put on the response, if it has.
   */
  body(typeSet?: () => unknown): Maybe<Body>;
}

export interface Answer {
  /** For `req.rateLimit`, and for the `earlier` of the next limiter's exchange. */
  decision: InternalDecision;
  headers: HeaderList;
  /** The names to add to `Access-Control-Expose-Headers`, with `exposing`. Empty unless the request has an `Origin`. */
  exposed: string[];
  refusal?: Refusal;
  /** The client has gone, so the handler must not run, and nothing need be sent. */
  isAbandoned?: boolean;
}

export const EXPOSE_HEADERS = 'Access-Control-Expose-Headers';

/** A value of `Access-Control-Expose-Headers` with `names` added to it. */
export function exposing(value: unknown, names: string[]): string {
  const listed = String(value ?? '')
    .split(',')
    .map((name) => name.trim())
    .filter(Boolean);
  const known = new Set(listed.map((name) => name.toLowerCase()));
  return [...listed, ...names.filter((name) => !known.has(name.toLowerCase()))].join(', ');
}

/** A signal that aborts when the response is over: for a request that is still waiting, when its client has gone. */
export function endSignalOf(exchange: Exchange): AbortSignal {
  const controller = new AbortController();
  if (exchange.isOver()) controller.abort();
  else exchange.onEnd(() => controller.abort());
  return controller.signal;
}

/** Calls `listener` with the status that the app answers with, even if the client has left by then. */
export function onStatus(exchange: Exchange, listener: (status?: number) => void): void {
  exchange.onEnd(({ status, onHandlerEnd }) => (onHandlerEnd ? onHandlerEnd(listener) : listener(status)));
}
