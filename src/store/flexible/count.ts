import type { Connection } from './connection';
import type { Count, Counters } from './counters';

/** Nothing is given back this close to a window's end, since the call could land in the next one. */
const CLOSING_MS = 1000;
const CLOSING_SHARE = 0.1;
/** Our clock and the store's are each read in whole milliseconds. */
const ROUNDING_MS = 1;

/** A count, with times by our clock. The store says only how long is left, so the window's start is known within bounds. */
export interface Reading {
  now: number;
  isOpen: boolean;
  used: number;
  /** The latest that the window can have opened. */
  at: number;
  earliestAt: number;
}

/** Whether `reading` is of a window that was open at `time`, and not of a later one. */
export function wasOpenAt(reading: Reading, time: number): boolean {
  return reading.earliestAt <= time + ROUNDING_MS;
}

/** One client's count under one rule. */
export class StoredCount {
  constructor(
    readonly connection: Connection,
    private readonly key: string,
    private readonly windowMs: number,
  ) {}

  read(): Promise<Reading> {
    return this.connection.call((counters) => this.readingOf(() => counters.read(this.key, this.seconds())));
  }

  /** Gives the new count to `read`, even if it comes after the timeout. A new window is `ageMs` shorter. */
  add<T>(amount: number, ageMs: number, read: (after: Reading) => T): Promise<T> {
    const send = (counters: Counters): Promise<T> =>
      this.readingOf(() => counters.add(this.key, amount, this.seconds(ageMs))).then(read);
    return this.connection.call(send, true);
  }

  /** Takes `amount` off the window that `reading` is of, or else does nothing. It is sent at most once. */
  async giveBack(amount: number, reading: Reading): Promise<Reading> {
    const closingMs = Math.min(CLOSING_MS, this.windowMs * CLOSING_SHARE) + this.connection.kind.earlyExpiryMs;
    if (amount <= 0 || Date.now() + closingMs >= reading.earliestAt + this.windowMs) return reading;
    return this.connection
      .call(async (counters) => {
        const after = await this.readingOf(() => counters.subtract(this.key, amount, this.seconds()));
        // It arrived after the window's end or a reset, so the amount is put back.
        const hitWrongWindow = after.used < 0 || (after.isOpen && !wasOpenAt(after, reading.at));
        return hitWrongWindow ? this.readingOf(() => counters.add(this.key, amount, this.seconds())) : after;
      })
      .catch(() => reading);
  }

  remove(): Promise<Reading> {
    return this.connection.call((counters) => this.readingOf(() => counters.remove(this.key)));
  }

  private seconds(ageMs = 0): number {
    const { earlyExpiryMs, needsWholeSeconds } = this.connection.kind;
    const seconds = (this.windowMs - ageMs + earlyExpiryMs) / 1000;
    return needsWholeSeconds ? Math.ceil(seconds) : seconds;
  }

  private async readingOf(ask: () => Promise<Count | undefined>): Promise<Reading> {
    const askedAt = Date.now();
    const count = await ask();
    const now = Date.now();
    // A window that ended while the answer was on its way is still the one that counted.
    const ageMs = count ? this.windowMs - Math.max(1, count.leftMs) : 0;
    return { now, isOpen: count !== undefined, used: count?.used ?? 0, at: now - ageMs, earliestAt: askedAt - ageMs };
  }
}
