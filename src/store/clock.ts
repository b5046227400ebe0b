/** The time in epoch milliseconds. */
export type Clock = () => number;

/** Read on each call, so that it follows a test's fake timers. */
export const systemClock: Clock = () => Date.now();

/** A shared store's time, as far as this process can tell it. The user's `clock`, if there is one, rules both. */
export class StoreClock {
  /** How far the store's clock is ahead of ours. */
  private skewMs = 0;

  constructor(private readonly userClock: Clock | undefined) {}

  readonly now: Clock = () => this.userClock?.() ?? Date.now() + this.skewMs;

  /** Takes note that the store's clock read `storeTime` when ours read `ownTime`. */
  set(storeTime: number, ownTime = Date.now()): this {
    this.skewMs = storeTime - ownTime;
    return this;
  }
}
