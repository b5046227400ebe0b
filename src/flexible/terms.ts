import fixedWindow from '../algorithms/fixed-window';
import { WeirError } from '../base/errors';
import { conflict } from '../policy/validate';
import { shortDuration } from '../policy/wording';
import type { StoreCheck, StoreContext } from '../stores/contract';
import type { Kind } from './kinds';

/** By the name of the algorithm that an option brings. */
const OPTION_NAMES = new Map([
  ['calendar', '`calendar`'],
  ['concurrency', '`concurrency`'],
  ['strikes', '`ban`'],
]);

function tooLarge({ title, mostLimit }: Kind): string {
  return `${title} keeps 32-bit counts, so a limit can be at most ${mostLimit.toLocaleString('en')}`;
}

function objection(kind: Kind, { algorithm, limit, windowMs }: StoreCheck): string | undefined {
  if (algorithm !== fixedWindow) {
    const option = OPTION_NAMES.get(algorithm.name) ?? `algorithm: '${algorithm.name}'`;
    return `${option} cannot go with \`store\`, which keeps only a count for each fixed window. Remove it`;
  }
  if (limit > kind.mostLimit) return `\`limit\` is ${limit}, but ${tooLarge(kind)}. Count in larger units`;
  const window = `\`window\` is ${shortDuration(windowMs)}, but ${kind.title}`;
  if (kind.needsWholeSeconds && windowMs % 1000 !== 0) return `${window} expires counts in whole seconds. Round it`;
  if (windowMs > kind.longestWindowMs) {
    return `${window} keeps a count for at most ${shortDuration(kind.longestWindowMs)}. Shorten it`;
  }
  return undefined;
}

/** Refuses a limiter that this kind of store could not serve exactly. */
export function checkTerms(kind: Kind, { checks, clock, prefetch }: StoreContext): void {
  const reason = [
    ...checks.map((check) => objection(kind, check)),
    clock && '`clock` cannot go with `store`, whose windows end by its own time. Remove it',
    prefetch && '`prefetch` cannot go with `store`, which cannot always take unused quota back. Remove it',
  ].find(Boolean);
  if (reason) throw conflict(`${reason}, or use \`redis\` in place of \`store\`.`);
}

/** For a limit that is known only once there is a request. */
export function checkLimit(kind: Kind, limit: number): void {
  if (limit <= kind.mostLimit) return;
  throw new WeirError('WEIR_INVALID_RESULT', `the \`limit\` function returned ${limit}, but ${tooLarge(kind)}.`);
}
