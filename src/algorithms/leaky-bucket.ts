import tokenBucket, { drainedAt } from './token-bucket';
import type { Algorithm } from './types';

/** Admits as a token bucket does, then holds each request until all that was before it has drained. */
const leakyBucket: Algorithm = {
  name: 'leaky-bucket',
  kind: 'bucket',
  advance: tokenBucket.advance,
  fitsAt: tokenBucket.fitsAt,
  charge: tokenBucket.charge,
  refund: tokenBucket.refund,
  clearAt: tokenBucket.clearAt,
  holdMs: (state, check) => drainedAt(state, check, check.cost) - state.at,
};

export default leakyBucket;
