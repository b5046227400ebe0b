import * as v from 'valibot';
import { warn } from '../base/logger';
import type { LimiterOptions, Widened } from '../policy/options';
import { commonEntries, type KeySetting } from '../policy/schema';
import { optionsObject, validate } from '../policy/validate';
import type { UserFunction } from '../policy/values';
import { PlainClients } from './clients';
import { Engine } from './engine';
import { EngineLimiter } from './limiter';
import { MADE_IN_HANDLER } from './naming';
import type { Limiter } from './types';

const keyFunction = v.pipe(
  v.custom<UserFunction>(
    (key) => typeof key === 'function',
    'use a function of the key: there is no request here to read',
  ),
  v.transform((source): KeySetting => [source]),
);

const schema = optionsObject(commonEntries(keyFunction));

/** A limiter for anything that has a key: jobs, messages, sockets, outgoing calls. It needs no Express. */
export function createLimiter<const Given = never>(
  options: LimiterOptions | Widened<Given, LimiterOptions> = {},
): Limiter {
  const engine = new Engine(validate(schema, options));
  const isRepeat = /\.\d+$/.test(engine.name) && engine.settings.name === undefined;
  if (isRepeat && /[\\/]layer\.js:/.test(new Error().stack ?? '')) warn(engine.settings.logger, MADE_IN_HANDLER);
  return new EngineLimiter(engine, new PlainClients(engine.policy, engine.settings.key));
}
