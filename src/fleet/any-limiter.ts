import { EngineLimiter } from '../limiter/limiter';
import type { Limiter } from '../limiter/types';
import { reading } from '../policy/values';

/** What `createLimiter` or `rateLimiter` returned. */
export type AnyLimiter = Limiter | { readonly limiter: Limiter };

export const anyLimiter = reading((value) => {
  const limiter = (value as { limiter?: unknown } | null | undefined)?.limiter ?? value;
  return limiter instanceof EngineLimiter ? limiter : undefined;
}, 'use what rateLimiter() or createLimiter() returned');
