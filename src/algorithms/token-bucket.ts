import { productQuotient, productRemainder } from './exact';
import type { Algorithm, Check, State } from './types';

/** When the bucket's level will be down to `level`. */
export function drainedAt(state: State, check: Check, level: number): number {
  const units = state.used - level;
  const rest = productRemainder(units, check.windowMs, check.limit) + state.extra;
  return state.at + productQuotient(units, check.windowMs, check.limit) + Math.ceil(rest / check.limit);
}

/** Lowers the level by `units + parts / windowMs`, but not below empty. */
function lower(state: State, check: Check, units: number, parts: number): void {
  state.used -= units;
  state.extra -= parts;
  if (state.extra < 0) {
    state.extra += check.windowMs;
    state.used -= 1;
  }
  if (state.used < 0) {
    state.used = 0;
    state.extra = 0;
  }
}

/**
 * The level (the tokens that are missing) was `used + extra / windowMs` at the time `at`. Whole numbers keep it exact,
 * and since they do not depend on the limit, usage outlives a change of plan.
 */
const tokenBucket: Algorithm = {
  name: 'token-bucket',

  advance: (state, check, now) => {
    if (now > state.at) {
      if (state.used > 0 || state.extra > 0) {
        const elapsed = now - state.at;
        const units = productQuotient(elapsed, check.limit, check.windowMs);
        lower(state, check, units, productRemainder(elapsed, check.limit, check.windowMs));
      }
      state.at = now;
    }
    return check.capacity - state.used - (state.extra > 0 ? 1 : 0);
  },

  fitsAt: (state, check) => drainedAt(state, check, check.capacity - check.cost),

  charge: (state, check) => {
    state.used += check.cost;
  },

  // What has refilled since the charge has come back already, and may have been spent again.
  refund: (state, check, now, admittedAt) => {
    const elapsed = Math.max(0, now - admittedAt);
    const parts = productRemainder(elapsed, check.limit, check.windowMs);
    const outstanding = (check.reserved as number) - productQuotient(elapsed, check.limit, check.windowMs);
    if (outstanding > check.cost) lower(state, check, check.cost, 0);
    else if (outstanding > 0) lower(state, check, outstanding - 1, check.windowMs - parts);
  },

  clearAt: (state, check) => {
    if (state.used === 0 && state.extra === 0) return 0;
    return check.limit > 0 ? drainedAt(state, check, 0) : state.at + check.windowMs;
  },
};

export default tokenBucket;
