import leven from 'leven';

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
  ['standardHeaders', "headers: 'draft-6', which is the default"],
  ['legacyHeaders', "`headers` as a list, with 'legacy' beside the draft that you use"],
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

/** A longer list of options would bury the error. */
const MOST_LISTED = 10;

const plain = (name: string): string => name.replace(/[-_\s]/g, '').toLowerCase();
const lettersOf = (name: string): string => [...name].sort().join('');

/** The option that `name` is nearest to, if at most a third of its letters are wrong, or they are only out of order. */
function nearestTo(name: string, known: string[]): string | undefined {
  const written = plain(name);
  const distanceTo = (option: string): number =>
    Math.min(leven(written, plain(option)), lettersOf(written) === lettersOf(plain(option)) ? 1 : Infinity);
  return known
    .filter((option) => distanceTo(option) <= written.length / 3)
    .sort((a, b) => distanceTo(a) - distanceTo(b))[0];
}

function adviceForForeign(name: string, given: unknown): string | undefined {
  if (given === false && SWITCHED_OFF.has(name)) return `${SWITCHED_OFF.get(name)}.`;
  if (name === 'standardHeaders' && (given === 'draft-7' || given === 'draft-8')) return `Write headers: '${given}'.`;
  if (NEEDLESS_OPTIONS.has(name)) return `Remove it: ${NEEDLESS_OPTIONS.get(name)}.`;
  return FOREIGN_OPTIONS.has(name) ? `Write ${FOREIGN_OPTIONS.get(name)}.` : undefined;
}

/** Whether it is an option of another limiter, so that the rest of the options were probably written for that one too. */
export const isForeign = (name: string): boolean => FOREIGN_OPTIONS.has(name) || NEEDLESS_OPTIONS.has(name);

/** What to do about an option that is not one of those `known`, as a sentence. */
export function adviceFor(name: string, given: unknown, known: string[]): string {
  if (name === 'duration' && known.includes('for')) return 'Write `for`.';
  const advice = adviceForForeign(name, given);
  // `statusCode` in a rule must not be told to write `status`, which a rule does not take either.
  const advised = /^Write `?(\w+)/.exec(advice ?? '')?.[1];
  if (advice && (advised === undefined || known.includes(advised))) return advice;
  const nearest = nearestTo(name, known);
  if (nearest) return `Did you mean \`${nearest}\`?`;
  if (known.length === 0) return 'Remove it.';
  return known.length <= MOST_LISTED ? `The options here are ${known.join(', ')}.` : 'See docs/options.md.';
}
