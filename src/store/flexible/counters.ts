import type { RateLimiterAbstract, RateLimiterRes } from 'rate-limiter-flexible';

/** A key's count, and how long until the store forgets it. */
export interface Count {
  used: number;
  leftMs: number;
}

/**
 * A rate-limiter-flexible store, used only as atomic counters that expire. Its `consume` goes unused, since that
 * counts refused requests and takes one limit for all keys.
 */
export class Counters {
  constructor(protected readonly limiter: RateLimiterAbstract) {}

  /** Undefined if the key has no open window. */
  async read(key: string, _seconds: number): Promise<Count | undefined> {
    const result = await this.limiter.get(key);
    return result && result.msBeforeNext > 0 ? countOf(result) : undefined;
  }

  /** Opens a window of `seconds` if none is open. */
  async add(key: string, amount: number, seconds: number): Promise<Count> {
    return countOf(await this.limiter.penalty(key, amount, { customDuration: seconds }));
  }

  /** Takes from whichever window is open when the call lands, and may go below zero. Undefined if it took nothing. */
  async subtract(key: string, amount: number, seconds: number): Promise<Count | undefined> {
    return countOf(await this.limiter.reward(key, amount, { customDuration: seconds }));
  }

  async remove(key: string): Promise<undefined> {
    await this.limiter.delete(key);
  }
}

export function countOf({ consumedPoints, msBeforeNext }: RateLimiterRes): Count {
  return { used: Number(consumedPoints), leftMs: Math.ceil(Number(msBeforeNext)) };
}
