// This folder is compiled to Lua as well as to JavaScript, so it keeps to a subset that means the same in both:
// no classes, spread, destructuring or array methods, no number as a condition, no `%` of a negative, and no outside
// imports. In Lua every call is replaced by its function's body, so there is also no recursion, no `return` in a loop,
// no assignment to a parameter, and no call where it might not run, as after `?` or `&&`.

/** What one rule remembers of one client. Each algorithm says what `at`, `used` and `extra` mean to it. */
export interface State {
  at: number;
  used: number;
  extra: number;
  bannedUntil: number;
  /** A log's entries, oldest first, as pairs of time and cost. On Redis they load on demand, hence `size`. */
  entries: number[];
  size: number;
  /** Not stored: the whole units left after the latest request. Negative if more than the capacity is owed. */
  free: number;
  /** Not stored: how long this rule asked the latest request to wait. 0 if it had no objection. */
  waitMs: number;
  /** Not stored: whether the store has something to save. */
  changed: boolean;
  /** Not stored: set by a store that has its own way to tell a charge's window when a refund comes. */
  admittedAt?: number;
}

/** One rule as it applies to one request. */
export interface Check {
  algorithm: Algorithm;
  limit: number;
  windowMs: number;
  /** The most that fits at once: a bucket's burst, or else the limit. */
  capacity: number;
  cost: number;
  /** Its objection is reported, but does not refuse the request. */
  shadow?: boolean;
  /** Its refusal earns no strike. */
  blameless?: boolean;
  /** A calendar's period boundaries around now, or the lengths of successive bans. */
  steps?: number[];
  /** For a refund or a late charge: when the request was admitted. For a late ban: when it began. */
  admittedAt?: number;
  /** For a refund: what the request was charged in all. */
  reserved?: number;
  /** For a ban: how long it lasts. 0 lifts it. */
  banMs?: number;
  /** For strikes: a request that will wait this long is not refused yet, so earns none. */
  patienceMs?: number;
}

/**
 * Pure arithmetic over a state. `now` is whole epoch milliseconds, and may be earlier than the last call's.
 * @noSelf
 */
export interface Algorithm {
  /** Also the name of its file, by which the Redis script knows it. */
  name: string;
  /** Whether it uses `state.entries`. */
  keepsLog?: boolean;
  /** Lets time pass, and returns the whole units that are free now. */
  advance: (state: State, check: Check, now: number) => number;
  /** The earliest time at which `check.cost` fits. Asked only when it does not fit now, and is within the capacity. */
  fitsAt: (state: State, check: Check, now: number) => number;
  /** Spends `check.cost`, whether or not it fits. */
  charge: (state: State, check: Check, now: number) => void;
  /** Gives back up to `check.cost`, as far as the charge made at `admittedAt` still counts. */
  refund: (state: State, check: Check, now: number, admittedAt: number) => void;
  /** When nothing in the state counts any more, so that the quota is whole and a store may forget it. */
  clearAt: (state: State, check: Check) => number;
  /** How long to hold the request that was just charged. */
  holdMs?: (state: State, check: Check) => number;
  /** Hears that `refusedBy` refused the request, and asked it to wait `waitMs`. */
  onRefusal?: (state: State, check: Check, now: number, refusedBy: Check, waitMs: number) => void;
}
