import * as v from 'valibot';
import { type ErrorCode, show, WeirError } from '../base/errors';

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
  ['blockDuration', "`ban`, such as ban: { after: 1, for: '10m' }"],
  ['execEvenly', "algorithm: 'leaky-bucket'"],
  ['storeClient', '`redis`, or `store` with express-weir/flexible'],
]);

const UNKNOWN = 'unknown option: ';

/** An object that has no options but these. */
export function optionsObject<const Entries extends v.ObjectEntries>(
  entries: Entries,
): v.GenericSchema<unknown, v.InferOutput<v.StrictObjectSchema<Entries, undefined>>> {
  const known = Object.keys(entries);
  const strict = v.strictObject(entries, ({ expected, input }) => {
    if (expected !== 'never') return 'it is required';
    const name = String(input);
    const respelled = known.find((option) => option.toLowerCase() === name.replace(/[-_\s]/g, '').toLowerCase());
    const instead = respelled ? `\`${respelled}\`` : FOREIGN_OPTIONS.get(name);
    return UNKNOWN + (instead ? `Write ${instead}` : `The options here are ${known.join(', ')}`);
  });
  return v.pipe(plainObject, strict);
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

/** Reads `input`, or throws an error that names the place, the value and the mend. `root` is what to call the input. */
export function validate<T>(
  schema: v.GenericSchema<unknown, T>,
  input: unknown,
  root = '',
  code: ErrorCode = 'WEIR_INVALID_OPTION',
): T {
  const result = v.safeParse(schema, input, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const path = pathOf(root, issue);
  const last = issue.path?.at(-1);
  const value = last ? last.value : input;
  // A connection string or a client may hold a password.
  const shown = /^(redis|store|storeClient)$/.test(path) && value ? 'not usable' : show(value);
  if (issue.message.startsWith(UNKNOWN)) {
    const given = typeof value === 'number' ? ` (given ${value})` : '';
    throw new WeirError(
      'WEIR_UNKNOWN_OPTION',
      `\`${path}\`${given} is not an option. ${issue.message.slice(UNKNOWN.length)}.`,
    );
  }
  throw new WeirError(code, `\`${path}\` is ${shown}: ${issue.message}.`);
}

export function validateArgument<T>(schema: v.GenericSchema<unknown, T>, input: unknown, name: string): T {
  return validate(schema, input, name, 'WEIR_INVALID_ARGUMENT');
}

export function conflict(message: string): WeirError {
  return new WeirError('WEIR_CONFLICTING_OPTIONS', message);
}
