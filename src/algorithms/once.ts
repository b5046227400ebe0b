import type { Algorithm } from './types';

/** Counts the claims on something that may happen once in a period, such as an alert. `at` is the period's end. */
const once: Algorithm = {
  name: 'once',
  kind: 'once',

  advance: (state, check, now) => {
    if (now >= state.at) state.used = 0;
    return check.limit - state.used;
  },

  fitsAt: (state) => state.at,

  charge: (state, check) => {
    if (state.used === 0) state.at = (check.boundaries as number[])[1];
    state.used += check.cost;
  },

  refund: () => {},
  clearAt: (state) => (state.used > 0 ? state.at : 0),
};

export default once;
