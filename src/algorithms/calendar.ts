import fixedWindow from './fixed-window';
import type { Algorithm, State } from './types';

function periodEnd(state: State): number {
  return state.used > 0 ? state.at + state.extra * 1000 : 0;
}

/**
 * A fixed window that opens and closes on the calendar: `at` is the period's start, and `extra` its length in seconds.
 * Redis knows no time zones, so `check.boundaries` brings the boundaries around now, and the deciding clock picks among them.
 */
const calendar: Algorithm = {
  name: 'calendar',
  kind: 'window',

  advance: (state, check, now) => {
    if (now >= periodEnd(state)) state.used = 0;
    return check.limit - state.used;
  },

  fitsAt: periodEnd,

  charge: (state, check, now) => {
    // A charge that is reported late is not carried into the next period.
    if (state.used > 0 && check.admittedAt !== undefined && now < state.at) return;
    if (state.used === 0) {
      // These two are used only if Redis' clock and the app's are over a period apart.
      let start = now;
      let length = check.windowMs;
      const boundaries = check.boundaries as number[];
      for (let i = 1; i < boundaries.length; i++) {
        if (boundaries[i - 1] <= now && now < boundaries[i]) {
          start = boundaries[i - 1];
          length = boundaries[i] - start;
        }
      }
      state.at = start;
      state.extra = length / 1000;
    }
    state.used += check.cost;
  },

  refund: fixedWindow.refund,

  clearAt: periodEnd,
};

export default calendar;
