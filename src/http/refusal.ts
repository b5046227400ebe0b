import type { NextFunction, Request, Response } from 'express';
import concurrency from '../algorithms/concurrency';
import { show, WeirError } from '../base/errors';
import { adopt, ignore, type Maybe } from '../base/maybe';
import type { Verdict } from '../limiter/verdict';
import { perDuration, plural } from '../policy/wording';
import { seconds } from './headers';
import { asksForProblem, beginRefusal, type Problem, REDUCED_CAPACITY, sendBody, sendExplanation } from './reply';
import type { HttpSettings } from './schema';

function describeLimit({ outcome, limit, grounds: { tightest } }: Verdict): string {
  const { rule, algorithm, windowMs, cost } = tightest;
  if (outcome === 'banned') return 'this client is banned for now';
  if (algorithm === concurrency) return `${plural(limit, 'request')} at once`;
  const unit = rule.hidden ? 'new credential' : rule.costOf || cost !== 1 ? 'unit' : 'request';
  return `${plural(limit, unit)} per ${rule.periods?.unit ?? perDuration(windowMs)}`;
}

function adviceFor(retryAfter: number | undefined): string {
  return retryAfter === undefined ? 'This request can never fit.' : `Try again in ${plural(retryAfter, 'second')}.`;
}

function quotaExceeded({ violated }: Verdict): Problem {
  return { type: 'quota-exceeded', title: 'Quota exceeded', violatedPolicies: violated };
}

function sendMessage(req: Request, res: Response, verdict: Verdict, message: unknown): void {
  if (typeof message === 'string' && asksForProblem(req))
    sendExplanation(req, res, message, undefined, quotaExceeded(verdict));
  else if (typeof message === 'string') sendBody(res, 'text/plain', message);
  else if (typeof message === 'object' && message !== null) sendBody(res, 'application/json', JSON.stringify(message));
  else
    throw new WeirError(
      'WEIR_INVALID_RESULT',
      `the \`message\` function returned ${show(message)}: return text or JSON.`,
    );
}

export function refuse(
  settings: HttpSettings,
  req: Request,
  res: Response,
  next: NextFunction,
  verdict: Verdict,
): Maybe<void> {
  const retryAfter = verdict.retryAfterMs === Infinity ? undefined : seconds(verdict.retryAfterMs);
  if (verdict.outcome === 'unavailable') {
    // The fault is ours, so it gets neither the status nor the words that blame the client.
    beginRefusal(res, 503, retryAfter);
    return sendExplanation(req, res, `Service unavailable. ${adviceFor(retryAfter)}`, retryAfter, REDUCED_CAPACITY);
  }
  const { status, handler, message } = settings;
  beginRefusal(res, status, retryAfter);
  if (handler) {
    // A handler may pass the request on, and the route's answer must not go out as a refusal.
    const passOn = (error?: unknown): void => {
      const isError = error && error !== 'route' && error !== 'router';
      if (!isError && !res.headersSent) {
        res.statusCode = 200;
        res.removeHeader('Retry-After');
      }
      next(error);
    };
    return adopt(handler(req, res, passOn, verdict), ignore);
  }
  if (typeof message === 'function')
    return adopt(message(req, res, verdict), (body) => sendMessage(req, res, verdict, body));
  if (message !== undefined) return sendMessage(req, res, verdict, message);
  const text = `Rate limit exceeded: ${describeLimit(verdict)}. ${adviceFor(retryAfter)}`;
  return sendExplanation(req, res, text, retryAfter, quotaExceeded(verdict));
}

export function forbid(req: Request, res: Response): void {
  beginRefusal(res, 403);
  sendExplanation(req, res, 'Requests from this address are not allowed.');
}
