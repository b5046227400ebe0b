import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { atExit, beforeExit } from '../base';
import type { Health } from './connection';

const PAUSE_MS = 50;

/** What a process holds for a shared store: charges and changes, or records. */
export interface Held {
  isEmpty(): boolean;
  /** Sends what it can to the parts of the store that are up. It never rejects. */
  flush(withinMs: number): Promise<unknown>;
  /** Gives up, and warns of what is lost. */
  drop(): void;
}

/** Gets what a process holds to the store before the limiter is closed, or the process ends by itself. */
export class Delivery {
  private readonly stopWatching: () => void;

  constructor(
    private readonly health: Health,
    private readonly held: Held[],
    private readonly allowedMs: number,
    private readonly nextAttempt: (() => Promise<void>) | undefined,
  ) {
    // While the store is up, whatever is held is on its way, and keeps the process alive by itself.
    this.stopWatching = health.watch({
      onDown: () => this.waitForExit(),
      onUp: (isAllUp) => isAllUp && this.stopWaitingForExit(),
    });
    if (!health.isAllUp) this.waitForExit();
  }

  /** Sends all that is held. If the store is down, it tries again and again until the time is up. */
  async flush(): Promise<void> {
    const { health, held } = this;
    // After a long outage, the app's ioredis client sleeps 5 s between attempts. That time is no try of the store.
    if (held.some((each) => !each.isEmpty())) await this.nextAttempt?.();
    const deadline = performance.now() + this.allowedMs;
    const leftMs = (): number => Math.max(1, deadline - performance.now());
    for (;;) {
      const wasDown = health.isRecovering;
      await Promise.all(held.map((each) => each.flush(leftMs())));
      const hasFailed = (wasDown || health.isRecovering) && held.some((each) => !each.isEmpty());
      if (!hasFailed || performance.now() >= deadline) return;
      await health.retry(leftMs());
      if (health.isRecovering) await sleep(PAUSE_MS);
    }
  }

  close(): void {
    this.stopWatching();
    this.stopWaitingForExit();
    this.drop();
  }

  private waitForExit(): void {
    beforeExit.add(this.lastTry);
    atExit.add(this.drop);
  }

  private stopWaitingForExit(): void {
    beforeExit.delete(this.lastTry);
    atExit.delete(this.drop);
  }

  /** A process that ends by itself gets one flush. Were it one for each relapse of the store, it might never end. */
  private readonly lastTry = async (): Promise<void> => {
    await this.flush();
    beforeExit.delete(this.lastTry);
  };

  private readonly drop = (): void => {
    for (const each of this.held) each.drop();
  };
}
