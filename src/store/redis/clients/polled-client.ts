import { type EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../../base';
import type { RedisClient } from './contract';

const STATUS_POLL_MS = 5;

/** What to add to a MOVED or ASK error that a client for one server is given. */
export const NOT_A_CLUSTER_CLIENT = ': this is a Cluster node, so pass a Cluster client, or the URL';

export const nextPoll = (): Promise<void> => sleep(STATUS_POLL_MS, undefined, { ref: false });

/** A client's pause between its own attempts to connect. */
export interface Pause {
  client: EventEmitter;
  /** The event with which it begins the next attempt. */
  event: string;
  /** A little more than the library's default strategy ever waits. */
  longestMs: number;
}

/**
 * Waits for a library's client by polling, since a lasting listener would change a client that is not ours. Only `nextAttempt`
 * listens, for one pause at most, since an attempt that is refused can begin and end between two polls.
 */
export abstract class PolledClient {
  abstract readonly status: RedisClient['status'];
  /** Why it will never be ready, if that is so. */
  protected abstract readonly endReason: string | undefined;
  protected isClosed = false;
  private connecting: Promise<void> | undefined;

  connect(): Promise<void> {
    this.connecting ??= this.becomeReady().finally(() => {
      this.connecting = undefined;
    });
    return this.connecting;
  }

  async nextAttempt(): Promise<void> {
    const pause = this.pause();
    if (!pause) return;
    const over = new AbortController();
    const { signal } = over;
    const ends = [once(pause.client, pause.event, { signal }), sleep(pause.longestMs, undefined, { signal })];
    await Promise.race([...ends, this.connect()]).catch(ignore);
    over.abort();
  }

  close(): void {
    this.isClosed = true;
  }

  /** Undefined unless the client is in one. */
  protected pause(): Pause | undefined {
    return undefined;
  }

  protected async becomeReady(): Promise<void> {
    while (this.status !== 'ready') {
      const reason = this.isClosed ? 'the client is closed' : this.endReason;
      if (reason) throw new Error(reason);
      await nextPoll();
    }
  }
}
