import type { Algorithm } from './types';

/** `at` is when the window opened, and `used` what it has admitted. An unused window is not open. */
const fixedWindow: Algorithm = {
  name: 'fixed-window',
  kind: 'window',
  opensOnCharge: true,

  advance: (state, check, now) => {
    if (now >= state.at + check.windowMs) state.used = 0;
    return check.limit - state.used;
  },

  fitsAt: (state, check) => state.at + check.windowMs,

  charge: (state, check, now) => {
    const isLate = state.used > 0 && check.admittedAt !== undefined && now < state.at;
    // A charge that is reported late either belongs to a window that has closed, or is what opened this one.
    if (isLate && now + check.windowMs <= state.at) return;
    if (isLate || state.used === 0) state.at = now;
    state.used += check.cost;
  },

  refund: (state, check, _now, admittedAt) => {
    if (admittedAt >= state.at) state.used = Math.max(0, state.used - check.cost);
  },

  clearAt: (state, check) => (state.used > 0 ? state.at + check.windowMs : 0),
};

export default fixedWindow;
