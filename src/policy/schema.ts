import * as v from 'valibot';
import { type AlgorithmName, algorithms } from '../algorithms';
import type { Logger } from '../base/logger';
import type { StoreProvider } from '../stores/contract';
import type { Client } from '../stores/redis/connection';
import { optionsObject, plainObject } from './validate';
import * as is from './values';

const MAX_RULES = 16;

export type KeyPart = 'ip' | 'x-forwarded-for' | 'auth' | { header: string } | is.UserFunction;
export type KeySetting = KeyPart[];
type KeySchema = v.GenericSchema<unknown, KeySetting>;

const timeZone = is.reading((value) => {
  try {
    return new Intl.DateTimeFormat('en', { timeZone: (value as string).trim() }).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
}, "use an IANA time zone, such as 'Europe/Paris'");

const redis = is.reading((value): string | Client | undefined => {
  if (typeof value === 'string') {
    const url = value.trim().replace(/^rediss?:/i, (scheme) => scheme.toLowerCase());
    return /^rediss?:\/\//.test(url) && URL.canParse(url) ? url : undefined;
  }
  return typeof (value as { evalshaBuffer?: unknown } | null)?.evalshaBuffer === 'function'
    ? (value as Client)
    : undefined;
}, 'use a redis:// or rediss:// URL or an ioredis client, or leave it undefined to count in the process');

export function having<T>(method: string, advice: string): v.GenericSchema<unknown, T> {
  return v.custom<T>((value) => typeof (value as Record<string, unknown> | null)?.[method] === 'function', advice);
}

// These two leave their types to inference, since the settings' types are read off them.
function ruleEntries(key: KeySchema) {
  return {
    name: v.optional(is.label),
    limit: v.optional(is.orFunction(is.count)),
    window: v.optional(is.duration),
    algorithm: v.optional(is.oneOf(Object.keys(algorithms) as AlgorithmName[])),
    burst: v.optional(is.between(1, is.MAX_COUNT)),
    key: v.optional(key),
    cost: v.optional(is.orFunction(is.count)),
    calendar: v.optional(is.oneOf(['day', 'week', 'month'])),
    timeZone: v.optional(timeZone),
    concurrency: v.optional(is.between(0, 1_000_000)),
    shadow: v.optional(is.flag),
  };
}

/** The options that `createLimiter` and `rateLimiter` share, given what each takes for a `key`. */
export function commonEntries(key: KeySchema) {
  const rules = rulesSchema(key);
  return {
    ...ruleEntries(key),
    rules: v.optional(rules),
    plans: v.optional(recordOf(v.string(), rules)),
    plan: v.optional(is.userFunction),
    ban: v.optional(optionsObject({ after: is.between(1, 1_000_000), for: is.oneOrMore(is.duration, 16) })),
    maxDelay: v.optional(is.durationOrZero, 0),
    prefetch: v.optional(is.flag, false),
    redis: v.optional(redis),
    store: v.optional(having<StoreProvider>('open', 'use flexibleStore() from express-weir/flexible, or `redis`')),
    prefix: v.optional(
      v.pipe(is.label, v.regex(/^[^{}]+$/, 'leave out braces, which Redis Cluster would take for a hash tag')),
      'weir',
    ),
    onStoreError: v.optional(is.oneOf(['local', 'allow', 'deny']), 'local'),
    timeout: v.optional(is.duration, '250ms'),
    maxKeys: v.optional(is.between(1, 16_000_000), 1_000_000),
    clock: v.optional(is.userFunction),
    logger: v.optional(having<Logger>('warn', 'use an object with a `warn` method, such as console'), () => console),
  };
}

export type Parsed<Entries extends v.ObjectEntries> = v.InferOutput<v.ObjectSchema<Entries, undefined>>;

/** Checked options. Durations are in milliseconds from here on. */
export type RuleSettings = Parsed<ReturnType<typeof ruleEntries>>;
export type Settings = Parsed<ReturnType<typeof commonEntries>> & { methods?: Record<string, RuleSettings[] | false> };

/** A rule, `[limit, window]`, or several rules. */
export function rulesSchema(key: KeySchema): v.GenericSchema<unknown, RuleSettings[]> {
  const pair = v.pipe(
    v.strictTuple([is.orFunction(is.count), is.duration], 'a list that starts with a limit is [limit, window]'),
    v.transform(([limit, window]) => [{ limit, window }]),
  );
  const rules = is.oneOrMore(optionsObject(ruleEntries(key)), MAX_RULES);
  return v.lazy((value) => (Array.isArray(value) && value.length > 0 && typeof value[0] !== 'object' ? pair : rules));
}

/** `normalize` gives the name that an entry goes by. */
export function recordOf<T>(
  name: v.GenericSchema<string, string>,
  value: v.GenericSchema<unknown, T>,
  normalize: (name: string) => string = String,
): v.GenericSchema<unknown, Record<string, T>> {
  return v.pipe(
    plainObject,
    v.check((record) => Object.keys(record).length > 0, 'list at least one'),
    v.check(
      (record) => new Set(Object.keys(record).map(normalize)).size === Object.keys(record).length,
      'list each once',
    ),
    v.record(v.pipe(v.string(), v.transform(normalize), name), value),
  );
}
