import slidingLog from './sliding-log';
import type { Algorithm } from './types';

/** Nobody knows when a request in flight will end, so this is advice rather than a promise. */
export const SLOT_RETRY_MS = 1000;

/**
 * Requests in flight, as a sliding log whose window is a lease. A holder renews its slot by charging again and
 * refunding the old entry, and frees it with a refund. The slots of a process that dies slide out of the window.
 */
const concurrency: Algorithm = {
  name: 'concurrency',
  kind: 'concurrency',
  keepsLog: true,
  advance: slidingLog.advance,
  fitsAt: (_state, _check, now) => now + SLOT_RETRY_MS,
  charge: slidingLog.charge,
  refund: slidingLog.refund,
  clearAt: slidingLog.clearAt,
};

export default concurrency;
