import { productQuotient } from './exact';
import type { Algorithm } from './types';

/** `at` is the start of the current window, `used` its count, and `extra` the count of the window before. */
const slidingWindow: Algorithm = {
  name: 'sliding-window',
  kind: 'window',

  advance: (state, check, now) => {
    const windowMs = check.windowMs;
    if (now >= state.at + windowMs) {
      state.extra = now < state.at + 2 * windowMs ? state.used : 0;
      state.used = 0;
      state.at = now - (now % windowMs);
    }
    const free = check.limit - state.used - state.extra;
    if (state.extra === 0 || now <= state.at) return free;
    return free + productQuotient(state.extra, now - state.at, windowMs);
  },

  fitsAt: (state, check) => {
    const windowMs = check.windowMs;
    const room = check.limit - check.cost;
    if (state.used <= room) return state.at + windowMs - productQuotient(room - state.used, windowMs, state.extra);
    // The current count is too much by itself, and only starts to fade once it is the previous one.
    return state.at + 2 * windowMs - productQuotient(room, windowMs, state.used);
  },

  charge: (state, check) => {
    // A late charge belongs to the window that admitted it, though another process may have begun the next.
    const admittedAt = check.admittedAt ?? state.at;
    if (admittedAt >= state.at) state.used += check.cost;
    else if (admittedAt >= state.at - check.windowMs) state.extra += check.cost;
  },

  refund: (state, check, _now, admittedAt) => {
    if (admittedAt >= state.at) state.used = Math.max(0, state.used - check.cost);
    else if (admittedAt >= state.at - check.windowMs) state.extra = Math.max(0, state.extra - check.cost);
  },

  clearAt: (state, check) => {
    if (state.used > 0) return state.at + 2 * check.windowMs;
    return state.extra > 0 ? state.at + check.windowMs : 0;
  },
};

export default slidingWindow;
