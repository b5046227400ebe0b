import { ignore, show, WeirError } from '../base';
import { type Awaitable, refuseUncalled, type Unsettable, type Widened } from '../config';
import {
  type Answer,
  EXPOSE_HEADERS,
  exposing,
  Gate,
  type HeaderList,
  type HttpOptions,
  type HttpSettings,
  headersBeside,
  type LoginOptions,
  loadLogins,
  readHttpOptions,
  showsFreeSlots,
} from '../http';
import { type Decision, type Limiter, measuresCost } from '../limiter';
import { decisions, FetchExchange } from './fetch-exchange';

interface HandlerOption {
  /**
   * Answers a refusal yourself. `response` is empty, and has the refusal's status and headers. Return a response, or
   * `next()` to let the request in. Default: sends `message`.
   */
  handler?: (
    request: Request,
    response: Response,
    next: (error?: unknown) => Promise<Response>,
    decision: Decision,
  ) => Awaitable<Response>;
}

/** For `rateLimiter`. Function options are given the `Request`. */
export type RateLimiterOptions = HttpOptions<Request, Response, undefined> & Unsettable<HandlerOption>;

/** For `loginLimiter`. */
export type LoginLimiterOptions = LoginOptions<Request, Response, undefined> & Unsettable<HandlerOption>;

interface Connection {
  address?: string | undefined;
}

export interface Limit {
  /**
   * Resolves to what `respond` gives, with the rate limit headers, or to a refusal. `address` is that of the
   * connection's other end. Without it, the client is read from the header that `trustProxy` or `ipHeader` names.
   */
  (request: Request, respond: (decision: Decision) => Awaitable<Response>, connection?: Connection): Promise<Response>;
  /** The limiter beneath. It takes a client as an operator knows it: an address, a user id, a token. */
  readonly limiter: Limiter<Request>;
}

export interface LoginLimit extends Limit {
  /**
   * Counts one attempt, for a password check that is not a route of its own. Check `allowed`, then the password. It is
   * a failure unless you call the decision's `succeed`.
   */
  attempt(request: Request, name: unknown, connection?: Connection): Promise<Decision>;
}

const CLIENT_HAS_LEFT = 499;

/** Not `instanceof`, since a framework may have its own `Request` and `Response`. */
const hasHeaders = (value: unknown): boolean => typeof (value as Request | undefined)?.headers?.get === 'function';

function responseFrom(source: string, value: unknown): Response {
  if (hasHeaders(value)) return value as Response;
  throw new WeirError('WEIR_INVALID_RESULT', `${source} returned ${show(value)}: return a Response.`);
}

function addHeaders(response: Response, { headers, exposed }: Pick<Answer, 'headers' | 'exposed'>): Response {
  const own = response.headers;
  for (const [name, value] of headers) own.set(name, value);
  if (exposed.length > 0) own.set(EXPOSE_HEADERS, exposing(own.get(EXPOSE_HEADERS), exposed));
  return response;
}

const lackedBy = ({ headers }: Response, ours: HeaderList): HeaderList => ours.filter(([name]) => !headers.has(name));

/** A copy costs far more than a decision, so it is made only where it is needed. */
function withHeaders(response: Response, answer: Pick<Answer, 'headers' | 'exposed'>): Response {
  // An upgrade to a WebSocket, or `Response.error()`, can be neither changed nor copied.
  if (response.status < 200) return response;
  // One with no content may be a constant, which other clients are sent too.
  if (!response.headers.has('Content-Type')) return addHeaders(new Response(response.body, response), answer);
  try {
    return addHeaders(response, answer);
  } catch {
    // The headers of what `fetch` returns cannot be changed.
    return addHeaders(new Response(response.body, response), answer);
  }
}

/** The address that came with each request, for `limiter.peek(request)` and `attempt`, which may be given none. */
const addresses = new WeakMap<object, string | undefined>();

function exchangeFor(request: Request, { ipHeader }: HttpSettings): FetchExchange {
  return new FetchExchange(request, addresses.get(request), ipHeader !== undefined);
}

function exchangeOf(value: unknown, settings: HttpSettings): FetchExchange | undefined {
  return hasHeaders(value) ? exchangeFor(value as Request, settings) : undefined;
}

function limitFor(gate: Gate): Limit {
  const { settings } = gate;
  const mayWaitForBody = gate.limiter.policy.mayHave(
    ({ algorithm, alerts }) => alerts || algorithm.kind === 'concurrency',
  );

  const answerTo = async (exchange: FetchExchange, respond: Parameters<Limit>[1]): Promise<Response> => {
    // Hono makes a request's signal when it is first read, and never aborts one that was made after the client left.
    if (mayWaitForBody) void exchange.request.signal;
    const answer = await gate.enter(exchange);
    const { decision, exposed, refusal } = answer;
    const { lease, provisional, operation } = decision.details;
    // A stream is often settled at its end.
    const maySettle = provisional !== undefined && operation.checks.some(measuresCost);
    const waitsForBody = decision !== exchange.earlier && (lease !== undefined || maySettle);
    decisions.set(exchange.request, decision);
    const goOn = async (): Promise<Response> => {
      const response = responseFrom('the function that answers', await respond(decision));
      // A later limiter's refusal keeps its headers, since they say when to retry.
      const isRefusedLater = exchange.earlier !== decision && exchange.earlier?.allowed === false;
      const headers =
        isRefusedLater || showsFreeSlots(decision)
          ? lackedBy(response, answer.headers)
          : headersBeside((name) => response.headers.get(name), answer.headers);
      return withHeaders(exchange.finish(response, waitsForBody), { headers, exposed });
    };
    if (!refusal) return answer.isAbandoned ? exchange.finish(new Response(null, { status: CLIENT_HAS_LEFT })) : goOn();

    const head = { headers: [...answer.headers, ...refusal.headers], exposed };
    const empty = addHeaders(new Response(null, { status: refusal.status }), head);
    exchange.response = empty;
    if (settings.handler && refusal.isForHandler) {
      let passedOn: Promise<Response> | undefined;
      const next = (error?: unknown): Promise<Response> => {
        refusal.isPassedOn = !error;
        passedOn = error ? Promise.reject(error) : goOn();
        passedOn.catch(ignore);
        return passedOn;
      };
      const returned = await settings.handler(exchange.request, empty, next, decision);
      const response = responseFrom('the `handler` function', returned ?? (await passedOn));
      return passedOn
        ? response
        : exchange.finish(withHeaders(response, { headers: lackedBy(response, head.headers), exposed }));
    }
    const { type, text } = await refusal.body(() => empty.headers.get('Content-Type'));
    empty.headers.set('Content-Type', type);
    return exchange.finish(new Response(text, { status: empty.status, headers: empty.headers }));
  };

  const limit = async (...[request, respond, connection]: Parameters<Limit>): Promise<Response> => {
    addresses.set(request, connection?.address);
    const exchange = exchangeFor(request, settings);
    try {
      return await answerTo(exchange, respond);
    } catch (error) {
      exchange.fail(error);
      throw error;
    }
  };
  return Object.assign(limit, { limiter: gate.limiter });
}

/**
 * Limits handlers that take a `Request` and return a `Response`. With no options: 20 a minute for each address.
 *
 * @example
 * const limit = rateLimiter({ limit: 100, window: '1m', trustProxy: 1 });
 * export const GET = (request: Request) => limit(request, () => Response.json({ hello: 'world' }));
 */
export function rateLimiter<const Given = never>(
  options: RateLimiterOptions | Widened<Given, RateLimiterOptions> = {},
): Limit {
  refuseUncalled(options, 'rateLimiter', 'const limit = rateLimiter()');
  return limitFor(new Gate(readHttpOptions(options), { exchangeOf }));
}

/** Limits failed logins. A body can be read only once, so `username` should read that of `request.clone()`. */
export function loginLimiter<const Given = never>(
  options: LoginLimiterOptions | Widened<Given, LoginLimiterOptions> = {},
): LoginLimit {
  refuseUncalled(options, 'loginLimiter', 'const limit = loginLimiter({ username })');
  const logins = new (loadLogins().Logins)(options, exchangeOf);
  const attempt: LoginLimit['attempt'] = async (request, name, connection) => {
    if (connection && hasHeaders(request)) addresses.set(request, connection.address);
    return logins.attempt(request, name);
  };
  return Object.assign(limitFor(logins.gate), { attempt });
}
