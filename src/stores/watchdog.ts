import { performance } from 'node:perf_hooks';
// Not the globals, which a user's fake timers would stop.
import { clearInterval, setInterval } from 'node:timers';

/** What the first connection is allowed, in place of the timeout. */
export const FIRST_CONNECTION_MS = 2000;

const TICK_MS = 10;
const LONGEST_CREDIT_MS = 50;

/** Called on each tick with the time spent listening so far. */
export type Watcher = (listenedMs: number) => void;

/**
 * Times the calls that await a store, on one timer. It counts only time in which a reply could have been read, so a
 * busy event loop is not taken for a silent store. While it watches anything, the process stays alive for the answer.
 */
export class Watchdog {
  private listenedMs = 0;
  private lastTick = 0;
  private timer: NodeJS.Timeout | undefined;
  /** Each with the reading of `listenedMs` at which it came. */
  private readonly watchers = new Map<Watcher, number>();

  constructor(private readonly timeoutMs: number) {}

  watch(watcher: Watcher): void {
    this.watchers.set(watcher, this.listenedMs);
    if (this.timer) return;
    this.lastTick = performance.now();
    this.timer = setInterval(() => this.tick(), Math.min(TICK_MS, this.timeoutMs / 5));
  }

  forget(watcher: Watcher): void {
    this.watchers.delete(watcher);
  }

  /** Settles as `call` does, or rejects after `allowedMs` of silence. */
  within<T>(call: Promise<T>, allowedMs = this.timeoutMs): Promise<T> {
    return new Promise((resolve, reject) => {
      const watcher: Watcher = (listenedMs) => {
        if (listenedMs < allowedMs) return;
        this.forget(watcher);
        reject(silence(allowedMs));
      };
      this.watch(watcher);
      call.then(resolve, reject).finally(() => this.forget(watcher));
    });
  }

  private tick(): void {
    const now = performance.now();
    this.listenedMs += Math.min(now - this.lastTick, LONGEST_CREDIT_MS, Math.max(1, this.timeoutMs / 4));
    this.lastTick = now;
    if (this.watchers.size === 0) {
      clearInterval(this.timer);
      this.timer = undefined;
    }
    for (const [watcher, since] of this.watchers) watcher(this.listenedMs - since);
  }
}

export function silence(allowedMs: number): Error {
  return new Error(`no answer in ${allowedMs} ms`);
}
