import slidingLog from './sliding-log';
import type { Algorithm, State } from './types';

/** Nobody knows when a request in flight will end, so this is advice rather than a promise. */
export const SLOT_RETRY_MS = 1000;

/** A slot that was taken in an outage goes in at its own time, which is where its holder will look to free it. */
function insert(state: State, time: number, cost: number): void {
  const entries = state.entries;
  let index = state.extra;
  while (index < state.size && entries[index] < time) index += 2;
  if (index === state.size || entries[index] !== time) {
    for (let i = state.size - 1; i >= index; i--) entries[i + 2] = entries[i];
    entries[index] = time;
    entries[index + 1] = 0;
    state.size += 2;
  }
  entries[index + 1] += cost;
  state.used += cost;
}

/**
 * Requests in flight, as a sliding log whose window is a lease. A holder renews its slot by charging again and
 * refunding the old entry, and frees it with a refund. The slots of a process that dies slide out of the window.
 */
const concurrency: Algorithm = {
  name: 'concurrency',
  keepsLog: true,
  advance: slidingLog.advance,
  fitsAt: (_state, _check, now) => now + SLOT_RETRY_MS,
  charge: (state, check, now) => {
    if (check.admittedAt !== undefined && state.used > 0 && now < state.at) insert(state, now, check.cost);
    else slidingLog.charge(state, check, now);
  },
  refund: slidingLog.refund,
  clearAt: slidingLog.clearAt,
};

export default concurrency;
