import type { IncomingMessage, ServerResponse } from 'node:http';

const PROBLEM_TYPES = 'https://iana.org/assignments/http-problem-types#';
const ASKS_FOR_PROBLEM = /application\/problem\+json(?!\s*;\s*q=0(?:\.0*)?\s*(?:,|$))/i;

/** A problem type of the IETF rate limit draft, for clients that ask for `application/problem+json`. */
export interface Problem {
  type: 'quota-exceeded' | 'temporary-reduced-capacity';
  title: string;
  violatedPolicies?: readonly string[];
}

export const REDUCED_CAPACITY: Problem = { type: 'temporary-reduced-capacity', title: 'Temporarily reduced capacity' };

export function asksForProblem({ headers: { accept } }: IncomingMessage): boolean {
  return accept !== undefined && ASKS_FOR_PROBLEM.test(accept);
}

/** Sets what every refusal has. `retryAfter` is in seconds, and left out if waiting cannot help. */
export function beginRefusal(res: ServerResponse, status: number, retryAfter?: number): void {
  res.statusCode = status;
  res.setHeader('Cache-Control', 'no-store');
  if (retryAfter !== undefined) res.setHeader('Retry-After', `${retryAfter}`);
}

// Not `res.send`, which would hash each refusal for an ETag and call text HTML.
export function sendBody(res: ServerResponse, type: string, body: string): void {
  res.setHeader('Content-Type', `${type}; charset=utf-8`);
  res.setHeader('Content-Length', `${Buffer.byteLength(body)}`);
  res.end(body);
}

/** Ends a refusal with the usual JSON, or with `problem` for a client that asks for one. */
export function sendExplanation(
  req: IncomingMessage,
  res: ServerResponse,
  message: string,
  retryAfter?: number,
  problem?: Problem,
): void {
  if (!problem || !asksForProblem(req)) {
    sendBody(res, 'application/json', JSON.stringify({ success: false, message, retryAfter }));
    return;
  }
  const { type, title, violatedPolicies } = problem;
  const body = {
    type: PROBLEM_TYPES + type,
    title,
    status: res.statusCode,
    detail: message,
    'violated-policies': violatedPolicies,
  };
  sendBody(res, 'application/problem+json', JSON.stringify(body));
}
