import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Health } from './health';

const PROBE_INTERVAL_MS = 250;
const LEAST_STALL_MS = 1500;

export interface BreakerOptions {
  health: Health;
  timeoutMs: number;
  /** Resolves if the store can count again. It may never settle. */
  probe(): Promise<unknown>;
  /** A probe has gone unanswered for long enough to suspect the connection itself. */
  onStall?(): void;
  /** Called before `health` hears of the recovery. */
  onRecovery?(): void;
}

/** Once tripped, lets callers answer at once while it probes in the background. It keeps no process alive. */
export class Breaker {
  /** Why the store is down, or undefined while it is up. */
  cause: Error | undefined = undefined;
  private stopped = false;

  constructor(private readonly options: BreakerOptions) {}

  trip(cause: Error): void {
    if (this.cause) return;
    this.cause = cause;
    this.options.health.partDown(cause);
    void this.probeUntilBack();
  }

  /** Down for good, and with no word to anyone. */
  stop(): void {
    this.stopped = true;
    this.cause = new Error('the limiter is closed');
  }

  private async probeUntilBack(): Promise<void> {
    do await sleep(PROBE_INTERVAL_MS, undefined, { ref: false });
    while (!this.stopped && !(await this.answersInTime()));
    if (this.stopped) return;
    this.cause = undefined;
    this.options.onRecovery?.();
    this.options.health.partUp();
  }

  private async answersInTime(): Promise<boolean> {
    const { probe, onStall, timeoutMs } = this.options;
    // Idle time, since a slow answer says nothing of the store when it was this process that was busy.
    const idleBefore = performance.nodeTiming.idleTime;
    const answer = await Promise.race([
      probe().then(
        () => 'yes',
        () => 'no',
      ),
      sleep(Math.max(LEAST_STALL_MS, Math.min(4 * timeoutMs, 60_000)), 'stalled', { ref: false }),
    ]);
    if (answer === 'stalled') onStall?.();
    return answer === 'yes' && performance.nodeTiming.idleTime - idleBefore <= timeoutMs;
  }
}
