import type { IncomingMessage } from 'node:http';

/** The request that a proxy asks about. The target is undefined if the proxy did not send it. */
export interface OriginalRequest {
  method: string;
  target: string | undefined;
}

/** How one kind of proxy asks. */
export interface Endpoint {
  /** Several, if the check could describe several requests. It must then pass as each of them. */
  read(check: IncomingMessage): OriginalRequest[];
  /** nginx's `auth_request` takes only 401 and 403 for a refusal. */
  refusesWith403: boolean;
  /** Whether the proxy's recipe keeps a request with a body from passing as a CORS preflight. */
  knowsPreflights(check: IncomingMessage): boolean;
}

/** Envoy puts the client's path after its `path_prefix`. */
const ENVOY_PREFIX = '/check';

/** A header's last value, since a proxy that adds to a header puts its own value after the client's. */
function header(check: IncomingMessage, name: string): string | undefined {
  return check.headersDistinct[name]?.at(-1) || undefined;
}

function original(check: IncomingMessage, method?: string, target?: string): OriginalRequest {
  return { method: (method ?? check.method ?? '').toUpperCase(), target };
}

function fromForwardedHeaders(check: IncomingMessage): OriginalRequest[] {
  return [original(check, header(check, 'x-forwarded-method'), header(check, 'x-forwarded-uri'))];
}

/**
 * ingress-nginx joins the client's Host header and the path. nginx allows `?` in a host but never a slash, so
 * `http://a?/login` is either `/login` on the host `a?`, or `/` with a query.
 */
function fromOriginalHeaders(check: IncomingMessage): OriginalRequest[] {
  const url = header(check, 'x-original-url');
  const [, host = '', path] = /^\w+:\/\/([^/]*)(.*)/s.exec(url ?? '') ?? [];
  const targets = path === undefined ? [url] : [path || '/', ...(/[?#]/.test(host) ? ['/'] : [])];
  return targets.map((target) => original(check, header(check, 'x-original-method'), target));
}

/**
 * Any proxy may be pointed at the general endpoints. It sets one pair of headers and passes on a client's forgery of
 * the other, and nothing tells which is which. So a forged pair can add a limit, but never takes one away.
 */
function fromEitherHeaders(check: IncomingMessage): OriginalRequest[] {
  const has = (...names: string[]): boolean => names.some((name) => header(check, name) !== undefined);
  if (!has('x-original-url', 'x-original-method')) return fromForwardedHeaders(check);
  const forwarded = has('x-forwarded-uri', 'x-forwarded-method') ? fromForwardedHeaders(check) : [];
  return [...forwarded, ...fromOriginalHeaders(check)];
}

const never = (): boolean => false;
const unlessIngress = (check: IncomingMessage): boolean => header(check, 'x-original-url') === undefined;

const ENVOY: Endpoint = {
  read: (check) => [original(check, undefined, check.url?.slice(ENVOY_PREFIX.length))],
  refusesWith403: false,
  knowsPreflights: never,
};

const ENDPOINTS = new Map<string, Endpoint>([
  ['/check', { read: fromEitherHeaders, refusesWith403: false, knowsPreflights: unlessIngress }],
  ['/auth-request', { read: fromEitherHeaders, refusesWith403: true, knowsPreflights: unlessIngress }],
  ['/ingress-nginx', { read: fromOriginalHeaders, refusesWith403: true, knowsPreflights: never }],
  ['/traefik', { read: fromForwardedHeaders, refusesWith403: false, knowsPreflights: never }],
]);

export const ENDPOINT_PATHS = [...ENDPOINTS.keys()];

export function endpointAt(path: string): Endpoint | undefined {
  return path.startsWith(`${ENVOY_PREFIX}/`) ? ENVOY : ENDPOINTS.get(path.replace(/\/$/, ''));
}
