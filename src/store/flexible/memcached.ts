import { promisify } from 'node:util';
import type { RateLimiterAbstract } from 'rate-limiter-flexible';
import { type Count, Counters, countOf } from './counters';

type Callback = (error: unknown, result: unknown) => void;

/** The part of the `memcached` package's client that is called directly. */
export interface MemcachedClient {
  get(key: string, callback: Callback): void;
  decr(key: string, amount: number, callback: Callback): void;
}

/** A window's end is in a second key, which can be missing. The window is then taken to have just opened. */
function withEnd(count: Count, seconds: number): Count {
  return count.leftMs < 0 ? { ...count, leftMs: seconds * 1000 } : count;
}

/** Fixes what rate-limiter-flexible's Memcached store gets wrong: it reads a fault as no count, and cannot subtract. */
export class MemcachedCounters extends Counters {
  constructor(
    limiter: RateLimiterAbstract,
    private readonly client: MemcachedClient,
  ) {
    super(limiter);
  }

  override async read(key: string, seconds: number): Promise<Count | undefined> {
    const result = await this.limiter.get(key);
    if (result) return withEnd(countOf(result), seconds);
    await promisify(this.client.get).call(this.client, this.limiter.getKey(key));
    return undefined;
  }

  override async add(key: string, amount: number, seconds: number): Promise<Count> {
    return withEnd(await super.add(key, amount, seconds), seconds);
  }

  override async subtract(key: string, amount: number, seconds: number): Promise<Count | undefined> {
    const used = await promisify(this.client.decr).call(this.client, this.limiter.getKey(key), amount);
    return used === false ? undefined : this.read(key, seconds);
  }
}
