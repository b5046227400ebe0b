import type { Cluster, Redis } from 'ioredis';
import { ignore } from '../../base/maybe';
import { FIRST_CONNECTION_MS } from '../watchdog';

export type Client = Redis | Cluster;

/** An ioredis client and what we may do with it. A user's is only ever read and sent commands, never changed. */
export class Connection {
  readonly client: Client;
  /** Why a connection that we opened last failed. */
  lastError: Error | undefined;
  private readonly own: Redis | undefined;
  private hasConnected = false;
  private hasFailed = false;
  private closed = false;

  constructor(target: string | Client) {
    this.own = typeof target === 'string' ? this.open(target) : undefined;
    this.client = this.own ?? (target as Client);
  }

  get keyPrefix(): string {
    return this.client.options.keyPrefix ?? '';
  }

  /** Whether it is still on its first attempt, which is allowed longer than the timeout. */
  get isStarting(): boolean {
    return !this.hasConnected && !this.hasFailed && ['wait', 'connecting', 'connect'].includes(this.client.status);
  }

  /** Whether a command would go out now rather than into a queue. If not, it starts to connect where that is up to us. */
  ensureReady(): boolean {
    const { status } = this.client;
    if (status === 'ready') {
      this.hasConnected = true;
      return true;
    }
    if (status === 'reconnecting' || status === 'end') this.hasFailed = true;
    if (status === 'wait' || (status === 'end' && this.own && !this.closed)) this.client.connect().catch(ignore);
    return false;
  }

  /** Gives up on a socket of ours that may lead nowhere, so that the next attempt makes a new one. */
  hangUp(): void {
    this.own?.stream?.destroy();
  }

  close(): void {
    this.closed = true;
    this.hangUp();
  }

  private open(url: string): Redis {
    // Loaded here, so that those who count in the process or bring a client never pay for it.
    const { Redis } = require('ioredis') as typeof import('ioredis');
    const client = new Redis(url, {
      // We reconnect on demand: ioredis' own timer would keep the process alive.
      retryStrategy: null,
      enableOfflineQueue: false,
      connectTimeout: FIRST_CONNECTION_MS,
      // Some proxies speak only RESP2, and nothing here needs more.
      protocol: 2,
    });
    client.on('error', (error: Error) => {
      this.lastError = error;
    });
    client.on('connect', () => (this.closed ? this.hangUp() : client.stream.unref()));
    client.on('ready', () => {
      this.lastError = undefined;
    });
    return client;
  }
}
