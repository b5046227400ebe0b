import type { RequestHandler } from 'express';
import { asError } from '../base/errors';
import { Engine } from '../limiter/engine';
import { EngineLimiter } from '../limiter/limiter';
import type { Widened } from '../policy/options';
import { conflict, validate } from '../policy/validate';
import { watchBirth } from './birthplace';
import { Gate } from './gate';
import { OperatorClients } from './operator-clients';
import type { RateLimiterMiddleware, RateLimiterOptions } from './options';
import { steadyShape } from './request-shape';
import { httpSchema } from './schema';

/**
 * Express middleware that limits requests. With no options: 20 a minute for each address, counted in the process.
 *
 * @example
 * app.use(rateLimiter({ limit: 100, window: '1m', redis: process.env.REDIS_URL }));
 */
export function rateLimiter<const Given = never>(
  options: RateLimiterOptions | Widened<Given, RateLimiterOptions> = {},
): RateLimiterMiddleware {
  const settings = validate(httpSchema, options);
  if (settings.handler && settings.message !== undefined) {
    throw conflict('`message` cannot go with `handler`, which writes the body itself. Remove one.');
  }
  const engine = new Engine(settings);
  const gate = new Gate(engine, settings);
  const checkBirth = watchBirth(engine);

  const middleware: RequestHandler = (req, res, next) => {
    let passes: boolean | Promise<boolean>;
    try {
      steadyShape(req);
      checkBirth(req);
      passes = gate.enter(req, res, next);
    } catch (error) {
      return next(asError(error));
    }
    if (passes === true) return next();
    if (passes === false) return;
    return passes.then(
      (passed) => (passed ? next() : undefined),
      (error: unknown) => next(asError(error)),
    );
  };
  return Object.assign(middleware as RateLimiterMiddleware, {
    limiter: new EngineLimiter(engine, new OperatorClients(engine.policy, gate.addresses)),
  });
}
