import * as v from 'valibot';
import { type AlgorithmName, algorithms } from '../algorithms';
import type { Logger } from '../base';
import { anchor } from './anchor';
import { CALENDAR_UNITS } from './periods';
import { optionsObject, plainObject } from './validate';
import * as is from './values';

export const MAX_RULES = 16;
const MOST_SLOTS = 1_000_000;

export type KeyPart = 'ip' | 'x-forwarded-for' | 'auth' | { header: string } | is.UserFunction;
export type KeySetting = KeyPart[];
export type KeySchema = v.GenericSchema<unknown, KeySetting>;

const timeZone = is.reading((value) => {
  try {
    return new Intl.DateTimeFormat('en', { timeZone: (value as string).trim() }).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
}, "use an IANA time zone, such as 'Europe/Paris'");

/** What is wrong with a Redis URL. It never repeats any of it, since it may hold a password. */
function faultOfUrl(url: string): string | undefined {
  if (!/^rediss?:\/\//.test(url)) return REDIS_ADVICE;
  if (!URL.canParse(url)) return 'it is not a valid URL. In a password, write # as %23, / as %2F and ? as %3F';
  const { username, password, pathname } = new URL(url);
  try {
    decodeURIComponent(`${username}:${password}`);
  } catch {
    return 'its password or user name has a % that starts no escape. Write each % as %25';
  }
  return /^(\/\d*)?$/.test(pathname) ? undefined : 'what follows the host must be a database number, such as /0';
}

const REDIS_ADVICE = 'use a redis:// or rediss:// URL, or an ioredis or node-redis client, or false to count in memory';

const redisUrl = v.pipe(
  v.string(),
  v.transform((url) => url.trim().replace(/^rediss?:/i, (scheme) => scheme.toLowerCase())),
  v.check(
    (url) => faultOfUrl(url) === undefined,
    ({ input }) => faultOfUrl(input) as string,
  ),
);

const redisClient = v.pipe(
  having<object>('sendCommand', REDIS_ADVICE),
  v.check(
    (client) =>
      'isOpen' in client ? 'withTypeMapping' in client && !('totalClients' in client) : 'callBuffer' in client,
    'use ioredis 5 or later, or a client, Cluster or Sentinel (not a pool) of node-redis 5 or later, or else a URL',
  ),
);

const redis = v.lazy((value) => (typeof value === 'string' ? redisUrl : redisClient));

const shares = v.pipe(
  is.oneOrMore(
    is.reading((value) => {
      const share = is.toNumber(value) ?? 0;
      return share > 0 && share <= 10 ? share : undefined;
    }, 'use a share of the limit, over 0 and at most 10, such as 0.8 for 80%'),
    16,
  ),
  v.transform((list) => [...new Set(list)].sort((a, b) => a - b)),
);

const banLengths = is.oneOrMore(is.duration, 16);

export function having<T>(method: string, advice: string): v.GenericSchema<unknown, T> {
  return v.custom<T>((value) => typeof (value as Record<string, unknown> | null)?.[method] === 'function', advice);
}

// These two leave their types to inference, since the settings' types are read off them.
export function ruleEntries(key: KeySchema) {
  return {
    name: is.unsettable(is.label),
    limit: v.optional(is.orFunction(is.limit)),
    window: is.unsettable(is.duration),
    algorithm: is.unsettable(is.oneOf(Object.keys(algorithms) as AlgorithmName[])),
    burst: is.unsettable(is.between(1, is.MAX_COUNT)),
    key: is.unsettable(key),
    cost: is.unsettable(is.orFunction(is.count)),
    calendar: is.unsettable(is.oneOf(CALENDAR_UNITS)),
    timeZone: is.unsettable(timeZone),
    concurrency: is.unsettable(is.limitUpTo(MOST_SLOTS)),
    shadow: is.unsettable(is.flag),
    anchor: is.unsettable(is.orFunction(anchor)),
    soft: is.unsettable(is.flag),
    keep: is.unsettable(is.orFalse(is.duration)),
    alerts: is.unsettable(is.unlessEmpty(shares)),
    lockout: is.unsettable(banLengths),
  };
}

/** The options that `createLimiter` and `rateLimiter` share, given what each takes for a `key`. */
export function commonEntries(key: KeySchema) {
  const rules = rulesSchema(key);
  return {
    ...ruleEntries(key),
    rules: v.optional(is.orFunction(rules)),
    plans: v.optional(recordOf(v.string(), is.orFalse(rules))),
    plan: v.optional(is.userFunction),
    ban: v.optional(optionsObject({ after: is.between(1, 1_000_000), for: banLengths })),
    maxDelay: v.optional(is.wait, 0),
    prefetch: v.optional(is.flag, false),
    syncEvery: v.optional(is.briefPeriod),
    redis: v.optional(is.orFalse(redis)),
    store: v.optional(
      having<object>('open', 'for Redis, write `redis`. For another database, use express-weir/flexible'),
    ),
    prefix: v.optional(
      v.pipe(is.label, v.regex(/^[^{}]+$/, 'leave out braces, which Redis Cluster would take for a hash tag')),
      'weir',
    ),
    onStoreError: v.optional(is.oneOf(['local', 'allow', 'deny']), 'local'),
    timeout: v.optional(is.briefDuration, '250ms'),
    maxKeys: v.optional(is.between(1, 16_000_000), 1_000_000),
    clock: v.optional(is.userFunction),
    logger: v.optional(having<Logger>('warn', 'use an object with a `warn` method, such as console'), () => console),
  };
}

export type Parsed<Entries extends v.ObjectEntries> = v.InferOutput<v.ObjectSchema<Entries, undefined>>;

/** Checked options. Durations are in milliseconds from here on. */
export type RuleSettings = Parsed<ReturnType<typeof ruleEntries>> & { resetOnSuccess?: boolean };

type RuleLists = Record<string, RuleSettings[] | false>;

export type Settings = Parsed<ReturnType<typeof commonEntries>> & {
  /** Whether it limits HTTP requests, or came from `createLimiter`. */
  kind: 'middleware' | 'limiter';
  /** More to publish with the settings, so that the `weir` command can rebuild this kind of limiter. */
  published?: { isLogin: boolean; count: unknown };
  methods?: RuleLists;
  routes?: RuleLists;
  ipv6Subnet?: number;
  credentialsPerIp?: number | false;
  allow?: { entries: string[] | undefined };
  deny?: { entries: string[] | undefined };
};

export function ruleSchema(key: KeySchema): v.GenericSchema<unknown, RuleSettings> {
  return optionsObject({ ...ruleEntries(key), resetOnSuccess: is.unsettable(is.flag) });
}

/** A rule, `[limit, window]`, or several rules. */
export function rulesSchema(key: KeySchema): v.GenericSchema<unknown, RuleSettings[]> {
  const pair = v.pipe(
    v.strictTuple([is.orFunction(is.limit), is.duration], 'a list that starts with a limit is [limit, window]'),
    v.transform(([limit, window]) => [{ limit, window }]),
  );
  const rules = is.oneOrMore(ruleSchema(key), MAX_RULES);
  return v.lazy((value) =>
    Array.isArray(value) && value.length > 0 && (typeof value[0] !== 'object' || is.toNumber(value[0]) !== undefined)
      ? pair
      : rules,
  );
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
