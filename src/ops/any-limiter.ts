import { is } from '../config';
import { type Inspection, InternalLimiter, type Limiter } from '../limiter';

/** What `createLimiter` or `rateLimiter` returned. */
export type AnyLimiter = Limiter | { readonly limiter: Limiter };

export const anyLimiter = is.reading((value): Inspection | undefined => {
  const limiter = (value as { limiter?: unknown } | null | undefined)?.limiter ?? value;
  return limiter instanceof InternalLimiter ? limiter : undefined;
}, 'use what rateLimiter() or createLimiter() returned');
