import { IncomingMessage } from 'node:http';
import { WeirError } from '../base/errors';
import { warn } from '../base/logger';
import type { Engine } from '../limiter/engine';
import { MADE_IN_HANDLER, stemOf } from '../limiter/naming';

/** For each kind of limiter, the last request during which one was made. */
const lastBirths = new Map<string, WeakRef<object>>();

/**
 * Catches an unnamed limiter that is made for each request. No request can arrive in the tick in which an app is set
 * up, so a limiter that meets one in the tick of its making was made for it. Once may be a lazy start; twice is not.
 */
export function watchBirth(engine: Engine): (req: object) => void {
  let isNewborn = engine.settings.name === undefined;
  void Promise.resolve().then(() => {
    isNewborn = false;
  });
  return (req) => {
    if (!isNewborn || !(req instanceof IncomingMessage) || !req.socket?.localPort) return;
    isNewborn = false;
    const stem = stemOf(engine.policy);
    const last = lastBirths.get(stem);
    lastBirths.set(stem, new WeakRef(req));
    if (!last) warn(engine.settings.logger, MADE_IN_HANDLER);
    if (!last || last.deref() === req) return;
    void engine.close();
    throw new WeirError('WEIR_MADE_IN_HANDLER', MADE_IN_HANDLER);
  };
}
