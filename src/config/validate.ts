import * as v from 'valibot';
import { type ErrorCode, show, WeirError } from '../base';

/** What to write here for the options of other limiters. */
const FOREIGN_OPTIONS = new Map([
  ['windowMs', "`window`, in seconds or with a unit, such as window: '15m'"],
  ['duration', '`window`'],
  ['timer', '`window`'],
  ['interval', '`window`'],
  ['max', '`limit`'],
  ['points', '`limit`'],
  ['keyGenerator', '`key`'],
  ['keyPrefix', '`name`, or `prefix` for the start of every Redis key'],
  ['statusCode', '`status`'],
  ['standardHeaders', "`headers`, such as headers: 'draft-8'"],
  ['legacyHeaders', "`headers`, such as headers: ['draft-6', 'legacy']"],
  ['skipSuccessfulRequests', "count: 'failed'"],
  ['skipFailedRequests', "count: 'successful'"],
  ['passOnStoreError', "onStoreError: 'allow'"],
  ['insuranceLimiter', "onStoreError: 'local', which is the default"],
  ['blockDuration', "`lockout`, such as lockout: '10m'"],
  ['execEvenly', "algorithm: 'leaky-bucket'"],
  ['execEvenlyMinDelayMs', "algorithm: 'leaky-bucket'"],
  ['storeClient', '`redis`, or `store` with express-weir/flexible'],
  ['identifier', '`name`'],
  ['requestWasSuccessful', '`count`, a function that returns true if the request stays counted'],
  ['blockOnConsumed', '`ban`, whose `after` counts refusals'],
]);

/** Why there is nothing to write for these options of other limiters. */
const NEEDLESS_OPTIONS = new Map([
  ['validate', 'the checks are always on'],
  ['requestPropertyName', 'the decision is always at `req.rateLimit`'],
  ['retryAfter', '`Retry-After` is the real wait, and a `handler` can change it'],
  ['onLimitReached', "use the event instead, as in middleware.limiter.on('refused', listener)"],
  ['rejectIfRedisNotReady', '`timeout` and `onStoreError` say what happens while Redis is not ready'],
  ['inMemoryBlockOnConsumed', 'a client that Redis has just refused is always refused from memory'],
  ['inMemoryBlockDuration', 'a client that Redis has just refused is always refused from memory'],
]);

/** The advice where one of those is `false`, and so means the opposite. */
const SWITCHED_OFF = new Map([
  ['standardHeaders', "Write headers: 'legacy', or headers: false for none"],
  ['legacyHeaders', 'Remove it: the `X-RateLimit-*` headers are off by default'],
  ['skipSuccessfulRequests', 'Remove it: all requests count by default'],
  ['skipFailedRequests', 'Remove it: all requests count by default'],
  ['passOnStoreError', "Write onStoreError: 'deny', or remove it to keep limiting in memory"],
  ['execEvenly', 'Remove it: requests are not spread out by default'],
]);

const UNKNOWN = 'unknown option: ';

/** An error lists no more than this, though a list of addresses may have a million wrong entries. */
const MOST_PROBLEMS = 20;

/** An object that has no options but these. */
export function optionsObject<const Entries extends v.ObjectEntries>(
  entries: Entries,
): v.GenericSchema<unknown, v.InferOutput<v.ObjectSchema<Entries, undefined>>> {
  const known = Object.keys(entries);
  const adviceFor = (name: string, given: unknown): string => {
    if (name === 'duration' && known.includes('for')) return `${UNKNOWN}Write \`for\``;
    if (given === false && SWITCHED_OFF.has(name)) return UNKNOWN + SWITCHED_OFF.get(name);
    if (NEEDLESS_OPTIONS.has(name)) return `${UNKNOWN}Remove it: ${NEEDLESS_OPTIONS.get(name)}`;
    const respelled = known.find((option) => option.toLowerCase() === name.replace(/[-_\s]/g, '').toLowerCase());
    const instead = respelled ? `\`${respelled}\`` : FOREIGN_OPTIONS.get(name);
    return UNKNOWN + (instead ? `Write ${instead}` : `The options here are ${known.join(', ')}`);
  };
  // Not `strictObject`, which stops at the first unknown option.
  return v.lazy((value) => {
    if (!v.is(plainObject, value)) return plainObject as never;
    const extra = Object.keys(value).filter((name) => !Object.hasOwn(entries, name));
    const refusals = extra.map((name) => [name, v.never(adviceFor(name, value[name]))]);
    return v.object(
      extra.length > 0 ? { ...Object.fromEntries(refusals), ...entries } : entries,
      'it is required',
    ) as never;
  });
}

export const plainObject = v.custom<Record<string, unknown>>(
  (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
  'use an object',
);

function pathOf(root: string, { path }: v.BaseIssue<unknown>): string {
  const steps = (path ?? []).map(({ key }) =>
    /^[\w-]+$/.test(String(key)) && typeof key === 'string' ? `.${key}` : `[${show(key)}]`,
  );
  return (root + steps.join('')).replace(/^\./, '') || 'options';
}

function problemOf(issue: v.BaseIssue<unknown>, input: unknown, root: string): string {
  const path = pathOf(root, issue);
  const last = issue.path?.at(-1);
  const value = last ? last.value : input;
  if (issue.message.startsWith(UNKNOWN)) {
    const given = typeof value === 'number' ? ` (given ${value})` : '';
    return `\`${path}\`${given} is not an option. ${issue.message.slice(UNKNOWN.length)}.`;
  }
  if (last?.origin === 'key' && value !== undefined) return `\`${path}\`: ${issue.message}.`;
  // A connection string or a client may hold a password.
  const shown = /^(redis|store|storeClient)$/.test(path) && value ? 'not usable' : show(value);
  return `\`${path}\` is ${shown}: ${issue.message}.`;
}

/**
 * Reads `input`, or throws one error that names every problem: its place, its value and the fix. `root` is what to call
 * the input, and `conflictsOf` lists the options in it that cannot work together.
 */
export function validate<T>(
  schema: v.GenericSchema<unknown, T>,
  input: unknown,
  root = '',
  code: ErrorCode = 'WEIR_INVALID_OPTION',
  conflictsOf?: (settings: T) => string[],
): T {
  const { output, issues = [] } = v.safeParse(schema, input);
  // An option that is wrong reads as undefined, and must not also be reported as missing.
  const wrong = issues.flatMap(({ path }) => (path?.length === 1 ? [[path[0].key, path[0].value]] : []));
  const conflicts =
    conflictsOf && v.is(plainObject, output) ? conflictsOf({ ...output, ...Object.fromEntries(wrong) }) : [];
  if (issues.length + conflicts.length === 0) return output as T;

  const problems = [...issues.slice(0, MOST_PROBLEMS).map((issue) => problemOf(issue, input, root)), ...conflicts];
  const message = problems.length === 1 ? problems[0] : [`${problems.length} problems:`, ...problems].join('\n- ');
  if (issues.length === 0) throw conflict(message);
  const isUnknown = code !== 'WEIR_INVALID_RESULT' && issues[0]?.message.startsWith(UNKNOWN);
  throw new WeirError(isUnknown ? 'WEIR_UNKNOWN_OPTION' : code, message);
}

export function validateArgument<T>(schema: v.GenericSchema<unknown, T>, input: unknown, name: string): T {
  return validate(schema, input, name, 'WEIR_INVALID_ARGUMENT');
}

export function conflict(message: string): WeirError {
  return new WeirError('WEIR_CONFLICTING_OPTIONS', message);
}
