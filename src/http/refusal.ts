import { afterUserCall, perDuration, plural, show, spokenWait, WeirError } from '../base';
import { type AnyCheck, isCount, wholeCostOf } from '../config';
import type { InternalDecision } from '../limiter';
import type { Body, Exchange, HeaderList, Refusal } from './exchange';
import { seconds } from './headers';
import type { HttpSettings } from './schema';

const PROBLEM_TYPES = 'https://iana.org/assignments/http-problem-types#';
const ASKS_FOR_PROBLEM = /application\/problem\+json(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))/i;

/** A problem type of the IETF rate limit draft, for clients that ask for `application/problem+json`. */
interface Problem {
  type: 'quota-exceeded' | 'temporary-reduced-capacity';
  title: string;
  violatedPolicies?: readonly string[];
}

const asksForProblem = (exchange: Exchange): boolean => ASKS_FOR_PROBLEM.test(exchange.header('accept') ?? '');
const bodyOf = (type: string, text: string): Body => ({ type: `${type}; charset=utf-8`, text });

export const jsonBody = (value: unknown): Body => bodyOf('application/json', JSON.stringify(value));

/** As a browser does when it follows a link or posts a form. A script's `fetch` accepts anything, and gets JSON. */
function prefersHtml(exchange: Exchange): boolean {
  const accept = exchange.header('accept') ?? '';
  if (!/text\//i.test(accept)) return false;
  // The library is loaded at a browser's first refusal, since it would slow every start-up.
  const { Negotiator } = require('./negotiator') as typeof import('./negotiator');
  return new Negotiator({ headers: { accept } }).mediaType(['application/json', 'text/html']) === 'text/html';
}

function defaultBody(exchange: Exchange | undefined, message: string, retryAfter?: number): Body {
  return exchange && prefersHtml(exchange)
    ? bodyOf('text/plain', message)
    : jsonBody({ success: false, message, retryAfter });
}

function problemBody({ type, title, violatedPolicies }: Problem, status: number, detail: string): Body {
  const body = { type: PROBLEM_TYPES + type, title, status, detail, 'violated-policies': violatedPolicies };
  return bodyOf('application/problem+json', JSON.stringify(body));
}

/** `retryAfter` is in seconds, and left out if waiting cannot help. */
function refusalOf(status: number, retryAfter: number | undefined, body: Refusal['body']): Refusal {
  const headers: HeaderList = [['Cache-Control', 'no-store']];
  if (retryAfter !== undefined) headers.push(['Retry-After', `${retryAfter}`]);
  return { status, headers, isForHandler: false, body };
}

/** A refusal that is not about a limit. */
export function failure(status: number, message: string, exchange?: Exchange): Refusal {
  return refusalOf(status, undefined, () => defaultBody(exchange, message));
}

/** A 503 for an outage or an overload, which is not the client's fault. */
export function unavailable(exchange: Exchange, message: string, retryAfter: number): Refusal {
  const problem: Problem = { type: 'temporary-reduced-capacity', title: 'Temporarily reduced capacity' };
  return refusalOf(503, retryAfter, () =>
    asksForProblem(exchange) ? problemBody(problem, 503, message) : defaultBody(exchange, message, retryAfter),
  );
}

function describeLimit({ outcome, limit, details: { tightest } }: InternalDecision): string {
  if (outcome === 'banned' || !tightest) return 'this client is banned for now';
  if (tightest.role !== 'count')
    return `${plural(limit, tightest.of ? 'request' : 'new credential')} per ${perDuration(tightest.windowMs)}`;
  const { rule, algorithm, windowMs } = tightest;
  if (algorithm.kind === 'concurrency') return `${plural(limit, 'request')} at once`;
  const unit = typeof rule.cost === 'function' || wholeCostOf(tightest) !== 1 ? 'unit' : 'request';
  return `${plural(limit, unit)} per ${rule.periods?.unit ?? perDuration(windowMs)}`;
}

/** Where a request has several rules, the name that the app gave to the one that refused it: ` (tokens)`. */
function nameOfRule({ outcome, rules, details: { tightest } }: InternalDecision): string {
  const isNamed = (check?: AnyCheck): boolean => check !== undefined && isCount(check) && check.rule.isNamed;
  return outcome !== 'banned' && rules.length > 1 && isNamed(tightest) ? ` (${tightest?.name})` : '';
}

function adviceFor(retryAfter: number | undefined): string {
  return retryAfter === undefined ? 'This request can never fit.' : `Try again in ${spokenWait(retryAfter * 1000)}.`;
}

export function refusalFor(settings: HttpSettings, exchange: Exchange, decision: InternalDecision): Refusal {
  const { status, message } = settings;
  const retryAfter = decision.retryAfterMs === Infinity ? undefined : seconds(decision.retryAfterMs);
  if (decision.outcome === 'denied') return failure(403, 'Requests from this address are not allowed.', exchange);
  if (decision.outcome === 'unavailable')
    return unavailable(exchange, `Service unavailable. ${adviceFor(retryAfter)}`, retryAfter as number);

  const problem: Problem = { type: 'quota-exceeded', title: 'Quota exceeded', violatedPolicies: decision.violated };
  const bodyFrom = (given: unknown): Body => {
    if (typeof given === 'string')
      return asksForProblem(exchange) ? problemBody(problem, status, given) : bodyOf('text/plain', given);
    if (typeof given === 'object' && given !== null) return jsonBody(given);
    throw new WeirError(
      'WEIR_INVALID_RESULT',
      `the \`message\` function returned ${show(given)}: return text or JSON.`,
    );
  };
  const body: Refusal['body'] = (typeSet) => {
    if (typeof message === 'function')
      return afterUserCall(message(exchange.request, exchange.response, decision), (given) => {
        const [usual, type] = [bodyFrom(given), typeSet?.()];
        return type ? { type: String(type), text: typeof given === 'string' ? given : usual.text } : usual;
      });
    if (message !== undefined) return bodyFrom(message);
    // The names of a login's rules, such as `name-and-address`, mean nothing to a visitor who has mistyped a password.
    const name = settings.published?.isLogin ? '' : nameOfRule(decision);
    const text = `Rate limit exceeded: ${describeLimit(decision)}${name}. ${adviceFor(retryAfter)}`;
    return asksForProblem(exchange) ? bodyFrom(text) : defaultBody(exchange, text, retryAfter);
  };
  return { ...refusalOf(status, retryAfter, body), isForHandler: true };
}
