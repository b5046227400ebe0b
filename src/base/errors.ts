import { inspect } from 'node:util';

/** Stable across releases. docs/errors.md says what causes each, and how to fix it. */
export type ErrorCode =
  | 'WEIR_UNKNOWN_OPTION'
  | 'WEIR_INVALID_OPTION'
  | 'WEIR_CONFLICTING_OPTIONS'
  | 'WEIR_INVALID_ARGUMENT'
  | 'WEIR_INVALID_RESULT'
  | 'WEIR_UNKNOWN_PLAN'
  | 'WEIR_TOO_MANY_HOPS'
  | 'WEIR_STORE_UNAVAILABLE'
  | 'WEIR_RATE_LIMIT_EXCEEDED';

/** Every error that this package throws. Tell them apart by `code`. */
export class WeirError extends Error {
  override readonly name: string = 'WeirError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(`express-weir: ${message}`, options);
  }
}

/** A value as it may appear in a message: short, quoted, and on one line whatever it holds. */
export function show(value: unknown, maxStringLength = 80): string {
  return inspect(value, { depth: 1, maxStringLength, maxArrayLength: 8, breakLength: Infinity, compact: true });
}

/** JavaScript can throw anything, and Express takes `next(undefined)` or `next('route')` as leave to go on. */
export function asError(thrown: unknown): Error {
  if (typeof thrown === 'object' && thrown !== null) return thrown as Error;
  return new WeirError('WEIR_INVALID_RESULT', `a function option threw ${show(thrown)}. Throw an Error instead.`);
}
