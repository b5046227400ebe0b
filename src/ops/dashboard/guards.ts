import type { Request, RequestHandler, Response } from 'express';
import * as v from 'valibot';
import { asError } from '../../base';
import type { UserFunction } from '../../config';
import type { Access } from '../reports';

const HEADERS = {
  'Content-Security-Policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'Cache-Control': 'no-store',
  'Cross-Origin-Resource-Policy': 'same-origin',
  'Referrer-Policy': 'same-origin',
  'X-Content-Type-Options': 'nosniff',
};

export function fail(res: Response, status: number, error: string): void {
  res.status(status).json({ error });
}

export const protectResponse: RequestHandler = (_req, res, next) => {
  res.set(HEADERS);
  next();
};

const MOST_NAME_LENGTH = 100;
const access = v.object({ access: v.picklist(['read', 'write']), name: v.nullish(v.union([v.string(), v.number()])) });
const admitted = new WeakMap<Request, Access>();

/** What `authorize` granted to a request that it let in. */
export const accessOf = (req: Request): Access => admitted.get(req) as Access;

export function admitOnly(authorize: UserFunction): RequestHandler {
  return async (req, res, next) => {
    let answer: unknown;
    try {
      answer = await authorize(req, res);
    } catch (error) {
      return next(asError(error));
    }
    if (res.headersSent) return;
    const { success, output } = v.safeParse(access, answer === true ? { access: 'write' } : answer);
    if (!success) return fail(res, res.hasHeader('WWW-Authenticate') ? 401 : 403, 'You are not authorized.');
    admitted.set(req, { access: output.access, name: output.name?.toString().slice(0, MOST_NAME_LENGTH) });
    next();
  };
}

export const writersOnly: RequestHandler = (req, res, next) => {
  if (accessOf(req).access === 'write') return next();
  fail(res, 403, 'You may look, but not change anything.');
};

/** Browsers send `Sec-Fetch-Site` only to secure origins, and `Origin` with any change. Other clients send neither. */
function isCrossOrigin({ headers }: Request): boolean {
  const site = headers['sec-fetch-site'];
  if (site !== undefined && site !== 'same-origin' && site !== 'none') return true;
  if (site === 'same-origin' || headers.origin === undefined) return false;
  return !URL.canParse(headers.origin) || new URL(headers.origin).host !== headers.host?.toLowerCase();
}

/** Holds even where the app's own CORS settings would let another site in. */
export const sameOriginOnly: RequestHandler = (req, res, next) => {
  if (!isCrossOrigin(req)) return next();
  fail(res, 403, 'Requests from other origins are refused. A proxy in front must pass on the Host header.');
};

/** No form can send JSON, so this stops a browser that is too old to name its origin. */
export const jsonOnly: RequestHandler = (req, res, next) => {
  if (req.is('application/json')) return next();
  fail(res, 415, 'Send a JSON object, with Content-Type: application/json.');
};
