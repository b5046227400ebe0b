// Not the global, which a user's fake timers would stop.
import { setImmediate } from 'node:timers';

interface Flushable {
  flush(): void;
}

/** Gathers what is asked in one turn of the event loop, and sends it at the turn's end. */
export class Turn {
  private due: Flushable[] = [];
  private isScheduled = false;

  flushAtEnd(channel: Flushable): void {
    if (!this.due.includes(channel)) this.due.push(channel);
    if (this.isScheduled) return;
    this.isScheduled = true;
    setImmediate(this.end);
  }

  /** Sends as soon as the callers of a reply have gone on, for when Redis would otherwise sit idle. */
  flushEarly(): void {
    process.nextTick(this.flush);
  }

  private readonly end = (): void => {
    this.isScheduled = false;
    this.flush();
  };

  private readonly flush = (): void => {
    const { due } = this;
    if (due.length === 0) return;
    this.due = [];
    for (const channel of due) channel.flush();
  };
}
