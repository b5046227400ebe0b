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
  /** The latest attempt to connect that we began. It never rejects. */
  private attempt: Promise<void> | undefined;
  private hasConnected = false;
  private hasFailed = false;
  private closed = false;

  constructor(target: string | Client) {
    this.own = typeof target === 'string' ? this.open(target) : undefined;
    this.client = this.own ?? (target as Client);
    if (this.own) this.ensureReady();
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
    if (status === 'wait' || (status === 'end' && this.own && !this.closed)) {
      this.attempt = this.client.connect().catch(ignore);
    }
    return false;
  }

  /** Like `ensureReady`, but sees our attempt to connect to its end, which on a swallowed socket never comes. */
  async becomesReady(): Promise<boolean> {
    if (!this.ensureReady()) await this.attempt;
    return this.client.status === 'ready';
  }

  /** Looks for another way to a server that has stopped answering. A Cluster may have replaced it unnoticed. */
  reroute(): void {
    if (this.client.isCluster && this.client.status === 'ready') (this.client as Cluster).refreshSlotsCache();
    this.hangUp();
  }

  close(): void {
    this.closed = true;
    this.hangUp();
  }

  /** Gives up on a socket of ours, so that the next attempt makes a new one. */
  private hangUp(): void {
    this.own?.stream?.destroy();
  }

  private open(url: string): Redis {
    // Loaded here, so that those who count in the process or bring a client never pay for it.
    const { Redis } = require('ioredis') as typeof import('ioredis');
    const client = new Redis(url, {
      // We reconnect on demand: ioredis' own timer would keep the process alive.
      retryStrategy: null,
      lazyConnect: true,
      // So would its wait for a server that is loading its data. Our probes do that job, and need no INFO.
      enableReadyCheck: false,
      enableOfflineQueue: false,
      connectTimeout: FIRST_CONNECTION_MS,
      // Some proxies speak only RESP2, and nothing here needs more.
      protocol: 2,
    });
    client.on('error', (error: Error) => {
      // Without its `command`, which for a failed login holds the password.
      const { message, code } = error as NodeJS.ErrnoException;
      this.lastError = Object.assign(new Error(message || code), { code });
    });
    client.on('connect', () => (this.closed ? this.hangUp() : client.stream.unref()));
    client.on('ready', () => {
      this.lastError = undefined;
    });
    return client;
  }
}
