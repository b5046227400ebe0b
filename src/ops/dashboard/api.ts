import { type ErrorRequestHandler, json, type Request, type RequestHandler, Router } from 'express';
import * as v from 'valibot';
import { WeirError } from '../../base';
import { is, optionsObject, validateArgument } from '../../config';
import type { ClientKey, Inspection } from '../../limiter';
import { NotFound, nameMeant, Operator } from '../operator';
import { recorderOf } from '../recorder';
import { fail, jsonOnly, sameOriginOnly } from './guards';
import { RANGES, type Range, statusOf, summaryOf } from './status';

const range = v.optional(is.oneOf(Object.keys(RANGES) as Range[]), '5m');
/** The limiter checks a key itself, and never repeats one in an error. */
const key = v.custom<ClientKey>(() => true);
const duration = v.pipe(
  is.duration,
  v.transform((milliseconds) => `${milliseconds}ms`),
);
const target = { key: v.optional(key), rule: v.optional(is.label) };
const jsonText = v.pipe(v.string(), v.parseJson(undefined, 'send JSON'));

type Action = (operator: Operator, body: unknown) => Promise<unknown>;

function action<T>(
  schema: v.GenericSchema<unknown, T>,
  run: (operator: Operator, body: T) => Promise<unknown>,
): Action {
  return (operator, body) => run(operator, validateArgument(schema, body, 'body'));
}

// All are POSTs, the look-up too: a key may be a credential, and URLs end up in logs.
const ACTIONS: Record<string, Action> = {
  inspect: action(
    optionsObject({ key, plan: v.optional(is.label), method: v.optional(is.label) }),
    (operator, { key, ...scope }) => operator.inspect(key, scope),
  ),
  reset: action(optionsObject({ key }), (operator, body) => operator.reset(body.key)),
  ban: action(optionsObject({ key, for: duration }), (operator, body) => operator.ban(body.key, body.for)),
  unban: action(optionsObject({ key }), (operator, body) => operator.unban(body.key)),
  override: action(optionsObject({ ...target, limit: is.count, for: v.optional(duration) }), (operator, body) =>
    operator.override(body),
  ),
  'clear-override': action(optionsObject(target), (operator, body) => operator.clearOverride(body)),
};

/** The app's own parser may have read the body already, as text or as bytes. */
function bodyOf({ body }: Request): unknown {
  return typeof body === 'string' || Buffer.isBuffer(body) ? validateArgument(jsonText, String(body), 'body') : body;
}

/** Express 4 does not catch a handler's rejection. */
function answering(work: (req: Request) => Promise<unknown>): RequestHandler {
  return async (req, res, next) => {
    try {
      res.json((await work(req)) ?? { ok: true });
    } catch (error) {
      next(error);
    }
  };
}

const explainFailure: ErrorRequestHandler = (error, _req, res, next) => {
  if (error instanceof WeirError) {
    const status = error instanceof NotFound ? 404 : error.code === 'WEIR_STORE_UNAVAILABLE' ? 503 : 400;
    return fail(res, status, error.message.replace(/^express-weir: /, ''));
  }
  // The body parser marks the errors that are the sender's.
  if (error?.expose === true) return fail(res, error.status, `the body cannot be read: ${error.message}`);
  next(error);
};

/** Limiters with one name may still differ in their rules or their store, so each is shown. */
function byId(limiters: Inspection[]): Map<string, Inspection> {
  const found = new Map<string, Inspection>();
  for (const limiter of limiters) {
    let id = limiter.name;
    for (let number = 2; found.has(id); number++) id = `${limiter.name} (${number})`;
    found.set(id, limiter);
  }
  return found;
}

export function apiRouter(all: Inspection[]): Router {
  for (const limiter of all) recorderOf(limiter);
  const limiters = byId(all);
  const limiterOf = ({ params }: Request): Inspection =>
    limiters.get(nameMeant(String(params.id), [...limiters.keys()], 'limiter')) as Inspection;

  const list = answering(() => Promise.all(Array.from(limiters, ([id, limiter]) => summaryOf(id, limiter))));
  const show = answering((req) => statusOf(limiterOf(req), validateArgument(range, req.query.range, 'range')));
  const router = Router().use(sameOriginOnly).get('/limiters', list).get('/limiters/:id', show);
  for (const [name, run] of Object.entries(ACTIONS)) {
    const act = answering((req) => run(new Operator(limiterOf(req)), bodyOf(req)));
    router.post(`/limiters/:id/${name}`, jsonOnly, json(), act);
  }
  return router.use(explainFailure);
}
