import * as v from 'valibot';
import { type Cost, is, optionsObject, validateArgument } from '../config';
import { EVENTS } from './events';

// What the limiter's methods take.

/** A promise or a Map has no entries of its own, and must not pass for costs that name no rule. */
const isRecord = (value: unknown): value is object => Object.prototype.toString.call(value) === '[object Object]';

// Not `v.record`, which silently drops names such as `constructor`.
const cost = v.lazy((value) =>
  isRecord(value) ? v.object(Object.fromEntries(Object.keys(value).map((name) => [name, is.count]))) : is.count,
);
const maxWait = v.optional(
  v.lazy((value) => (value === Infinity ? v.literal(Infinity) : is.wait)),
  Infinity,
);
const signal = is.reading(
  (value) => (typeof (value as AbortSignal)?.throwIfAborted === 'function' ? (value as AbortSignal) : undefined),
  'use an AbortSignal',
);
const rule = v.optional(is.label);
const key = v.optional(v.any());

export const eventName = v.picklist(EVENTS, `use one of ${EVENTS.map((event) => `'${event}'`).join(', ')}`);
export const scopeOptions = optionsObject({ plan: v.optional(v.any()), method: v.optional(is.label) });
export const acquireOptions = optionsObject({ cost: v.optional(cost), maxWait, signal: v.optional(signal) });
export const wrapOptions = optionsObject({
  key: v.optional(v.any(), 'all'),
  cost: v.optional(is.orFunction(cost)),
  maxWait,
});
export const ruleTarget = optionsObject({ rule });
export const overrideTarget = optionsObject({ rule, key });
export const overrideOptions = optionsObject({ rule, key, limit: is.count, for: v.optional(is.duration) });

export function readCost(given: unknown): Cost {
  return is.toCount(given) ?? validateArgument<Cost>(cost, given, 'cost');
}
