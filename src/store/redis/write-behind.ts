import { clearTimeout, setTimeout } from 'node:timers';
import { inBackground, inChunks } from '../../base';
import { type Command, replyCode } from './clients';
import type { Connection } from './connection';

const DELAY_MS = 250;
const MOST_WAITING = 100_000;
const WRITES_AT_ONCE = 256;

/** Writes that no request waits for, and that do no harm if they run twice. In an outage they wait for Redis. */
export class WriteBehind {
  /** A later write replaces an earlier one of the same name. Its commands run in order. */
  private readonly waiting = new Map<string, Command[]>();
  private timer: NodeJS.Timeout | undefined;
  private flushing: Promise<void> = Promise.resolve();

  constructor(private readonly connection: Connection) {}

  add(name: string, commands: Command[]): void {
    if (this.waiting.size < MOST_WAITING) this.waiting.set(name, commands);
    this.timer ??= inBackground(() => setTimeout(() => this.flush(), DELAY_MS).unref());
  }

  /** It never rejects. */
  flush(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.flushing = this.flushing.then(async () => {
      for (const names of inChunks([...this.waiting.keys()], WRITES_AT_ONCE)) {
        const written = await Promise.all(names.map((name) => this.write(name)));
        if (!written.includes(true)) break;
      }
    });
    return this.flushing;
  }

  /** True unless it must be tried again. */
  private async write(name: string): Promise<boolean> {
    const commands = this.waiting.get(name) ?? [];
    try {
      for (const command of commands) await this.connection.command(command);
    } catch (error) {
      // What Redis refuses while it is up, as under an ACL, it would refuse again.
      if (!this.connection.health.isAllUp || !replyCode((error as Error).cause as Error)) return false;
    }
    if (this.waiting.get(name) === commands) this.waiting.delete(name);
    return true;
  }
}
