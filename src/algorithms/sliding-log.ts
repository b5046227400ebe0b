import type { Algorithm, State } from './types';

/** The index of the first entry in view that is not older than `time`. */
function search(state: State, time: number): number {
  let low = state.extra;
  let high = state.size;
  while (low < high) {
    const middle = low + 2 * Math.floor((high - low) / 4);
    if (state.entries[middle] < time) low = middle + 2;
    else high = middle;
  }
  return low;
}

/** Making room for a late entry moves all later ones. Past 256 of them, it joins the next entry instead. */
const MOST_MOVED = 512;

/** Adds a charge that is reported late at its own time, which is where its refund will look for it. */
function insert(state: State, time: number, cost: number): void {
  const entries = state.entries;
  const index = search(state, time);
  if (entries[index] !== time && state.size - index <= MOST_MOVED) {
    for (let i = state.size - 1; i >= index; i--) entries[i + 2] = entries[i];
    entries[index] = time;
    entries[index + 1] = 0;
    state.size += 2;
  }
  entries[index + 1] += cost;
}

/**
 * `used` is the sum of the entries in view, `extra` the index of the oldest of them, and `at` the newest one's time.
 * With the sum kept, a request reads only the entries that have just left the window, however long the log is.
 */
const slidingLog: Algorithm = {
  name: 'sliding-log',
  kind: 'log',
  keepsLog: true,

  advance: (state, check, now) => {
    const entries = state.entries;
    const horizon = now - check.windowMs;
    if (state.at <= horizon) state.extra = state.size;
    while (state.extra < state.size && (entries[state.extra] <= horizon || entries[state.extra + 1] === 0)) {
      state.used -= entries[state.extra + 1];
      state.extra += 2;
    }
    if (state.extra === state.size) state.used = 0;
    return check.limit - state.used;
  },

  fitsAt: (state, check) => {
    let excess = state.used + check.cost - check.limit;
    let leaving = state.extra;
    for (; leaving < state.size; leaving += 2) {
      excess -= state.entries[leaving + 1];
      if (excess <= 0) break;
    }
    return (leaving < state.size ? state.entries[leaving] : state.at) + check.windowMs;
  },

  charge: (state, check, now) => {
    if (state.used > 0 && now < state.at && check.admittedAt !== undefined) {
      insert(state, now, check.cost);
    } else if (state.used > 0 && now <= state.at) {
      // Joining the newest entry keeps the log in order when the clock steps back.
      state.entries[state.size - 1] += check.cost;
    } else {
      state.entries[state.size] = now;
      state.entries[state.size + 1] = check.cost;
      state.size += 2;
      state.at = now;
    }
    state.used += check.cost;
  },

  refund: (state, check, now, admittedAt) => {
    const entries = state.entries;
    const index = search(state, admittedAt);
    if (index === state.size || admittedAt <= now - check.windowMs) return;
    if (entries[index] !== admittedAt && state.size - index <= MOST_MOVED) return;
    const amount = Math.min(check.cost, entries[index + 1]);
    entries[index + 1] -= amount;
    state.used -= amount;
    while (state.size > state.extra && entries[state.size - 1] === 0) state.size -= 2;
    if (state.size > state.extra) state.at = entries[state.size - 2];
  },

  clearAt: (state, check) => (state.used > 0 ? state.at + check.windowMs : 0),
};

export default slidingLog;
