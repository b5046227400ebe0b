import { clearTimeout, setTimeout } from 'node:timers';
import { inBackground } from '../../base';

const running = new Set<SyncTimer>();
let isListening = false;

/** Calls `sync` one period after it is started. It keeps no process alive, but fires early if the process runs out of work. */
export class SyncTimer {
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly periodMs: number,
    private readonly sync: () => void,
  ) {}

  start(): void {
    if (this.timer) return;
    this.timer = inBackground(() => setTimeout(() => this.fire(), this.periodMs).unref());
    running.add(this);
    if (isListening) return;
    isListening = true;
    process.on('beforeExit', SyncTimer.fireAll);
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    running.delete(this);
  }

  private static fireAll(): void {
    for (const each of running) each.fire();
  }

  private fire(): void {
    this.stop();
    this.sync();
  }
}
