import fixedWindow from './fixed-window';
import leakyBucket from './leaky-bucket';
import slidingLog from './sliding-log';
import slidingWindow from './sliding-window';
import tokenBucket from './token-bucket';

/** The algorithms that the `algorithm` option can name. */
export const algorithms = {
  'fixed-window': fixedWindow,
  'sliding-window': slidingWindow,
  'sliding-log': slidingLog,
  'token-bucket': tokenBucket,
  'leaky-bucket': leakyBucket,
};

export type AlgorithmName = keyof typeof algorithms;
