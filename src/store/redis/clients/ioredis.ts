import { isIP } from 'node:net';
import slotOf from 'cluster-key-slot';
import type { Cluster, Redis, RedisOptions } from 'ioredis';
import { ignore } from '../../../base';
import { FIRST_CONNECTION_MS } from '../../connection';
import { type Command, type RedisClient, type Reply, replyCode, type Send } from './contract';
import { NOT_A_CLUSTER_CLIENT, nextPoll, type Pause, PolledClient } from './polled-client';

const MOST_REDIRECTS = 5;
const CONNECTING = ['connecting', 'connect'];

function sendWith(redis: Redis | Cluster, { name, script, keys, args }: Command): Promise<Reply> {
  const methods = redis as unknown as Record<string, (...args: unknown[]) => Promise<Reply>>;
  try {
    // Every request takes the first way, where the method's name need not be looked up.
    if (name === 'evalsha') return methods.evalshaBuffer(script, keys.length, ...keys, ...args);
    return methods[`${name}Buffer`](...(script === undefined ? [] : [script, keys.length]), keys, args);
  } catch (error) {
    // As ioredis 5 does when it auto-pipelines to a slot that has no node.
    return Promise.reject(error);
  }
}

const addressOf = ({ options }: Redis): string => `${options.host}:${options.port}`;
const isRedirect = (error: Error): boolean => ['MOVED', 'ASK'].includes(replyCode(error) ?? '');

/** A user's ioredis client. */
export class IoredisClient extends PolledClient implements RedisClient {
  private hasStarted = false;

  constructor(protected redis: Redis | Cluster) {
    super();
  }

  get keyPrefix(): string {
    return this.redis.options.keyPrefix ?? '';
  }

  get isCluster(): boolean {
    return this.redis.isCluster;
  }

  get status(): RedisClient['status'] {
    const { status } = this.redis;
    if (status === 'wait') return 'dormant';
    if (!this.hasStarted && CONNECTING.includes(status)) return 'starting';
    this.hasStarted = true;
    return status === 'ready' ? 'ready' : 'down';
  }

  protected get endReason(): string | undefined {
    return this.redis.status === 'end' ? 'the client is closed' : undefined;
  }

  send(command: Command): Promise<Reply> {
    const { redis } = this;
    if (!redis.isCluster) return sendWith(redis, command).catch((error: Error) => this.onPlainError(error, command));
    if (command.atMostOnce) return this.sendOnce(command, this.nodeOf(command.keys[0]));
    const node = command.failsFast ? this.nodeClientAt(this.nodeOf(command.keys[0])) : undefined;
    if (!node) return sendWith(redis, command);
    return this.sendToNode(node, command).catch(async (error: Error) => {
      if (replyCode(error) !== 'MOVED') throw error;
      // A read teaches the Cluster client the new node. Given the command itself, it would retry for as long as the slot moves on.
      await sendWith(redis, { name: 'mget', keys: [command.keys[0]], args: [] });
      return this.nodeClientAt(this.nodeOf(command.keys[0])) === node ? sendWith(redis, command) : this.send(command);
    });
  }

  nodeOf(key: string): string | undefined {
    return this.isCluster ? (this.redis as Cluster).slots[slotOf(this.keyPrefix + key)]?.[0] : 'only';
  }

  socketOf(node: string | undefined): unknown {
    return (this.isCluster ? this.nodeClientAt(node) : (this.redis as Redis))?.stream;
  }

  primaries(): Map<string, Send> {
    const nodes = this.isCluster ? (this.redis as Cluster).nodes('master') : [];
    return new Map(nodes.map((node) => [addressOf(node), (command) => this.sendToNode(node, command)]));
  }

  reroute(): void {
    if (this.isCluster && this.redis.status === 'ready') (this.redis as Cluster).refreshSlotsCache();
  }

  protected override pause(): Pause | undefined {
    const { redis } = this;
    return redis.status === 'reconnecting' ? { client: redis, event: 'connecting', longestMs: 5500 } : undefined;
  }

  protected override becomeReady(): Promise<void> {
    if (this.redis.status === 'wait') this.redis.connect().catch(ignore);
    return super.becomeReady();
  }

  protected onPlainError(error: Error, _command: Command): Promise<Reply> {
    if (isRedirect(error)) error.message += NOT_A_CLUSTER_CLIENT;
    throw error;
  }

  private sendToNode(node: Redis, command: Command): Promise<Reply> {
    // A node's client has the prefix only if it was given in `redisOptions`.
    const keys = node.options.keyPrefix ? command.keys : command.keys.map((key) => this.keyPrefix + key);
    return sendWith(node, { ...command, keys });
  }

  /** Follows redirects by itself, since the Cluster client also repeats a command whose connection breaks. */
  private async sendOnce(command: Command, address: string | undefined, redirects: string[] = []): Promise<Reply> {
    // A read has the Cluster client connect to whichever node holds the key.
    if (!this.nodeClientAt(address)) await sendWith(this.redis, { name: 'mget', keys: command.keys, args: [] });
    const node = this.nodeClientAt(address) ?? this.nodeClientAt(this.nodeOf(command.keys[0]));
    if (!node) return sendWith(this.redis, command);
    if (redirects.at(-1) === 'ASK') node.asking().catch(ignore);
    return this.sendToNode(node, command).catch((error: Error) => {
      if (!isRedirect(error) || redirects.length >= MOST_REDIRECTS) throw error;
      const [code, , target] = error.message.split(' ');
      const { natMap } = (this.redis as Cluster).options;
      const mapped = typeof natMap === 'function' ? natMap(target) : natMap?.[target];
      return this.sendOnce(command, mapped ? `${mapped.host}:${mapped.port}` : target, [...redirects, code]);
    });
  }

  /** A node's client connects on its first command, and queues commands until it has. */
  protected nodeClientAt(address: string | undefined): Redis | undefined {
    const node = (this.redis as Cluster).nodes('master').find((each) => addressOf(each) === address);
    return node && ['ready', 'wait', ...CONNECTING].includes(node.status) ? node : undefined;
  }
}

/** Loaded here, so that those who bring a client never pay for it. */
const library = (): typeof import('ioredis') => require('ioredis');

const OWN_OPTIONS = {
  // We reconnect on demand: the library's own timer would keep the process alive.
  retryStrategy: null,
  lazyConnect: true,
  // So would its wait for a server that is loading its data. Our probes do that job, and need no INFO.
  enableReadyCheck: false,
  connectTimeout: FIRST_CONNECTION_MS,
  disconnectTimeout: 0,
  // Some proxies speak only RESP2, and some hang up on CLIENT SETINFO.
  protocol: 2,
  disableClientInfo: true,
} satisfies RedisOptions;

/** A connection that we open from a URL. It keeps no process alive, and becomes a Cluster's if it leads to one. */
export class UrlClient extends IoredisClient {
  private lastError: Error | undefined;

  constructor(url: string) {
    const { protocol, hostname } = new URL(url);
    // Some hosts pick their certificate by the name, which ioredis sends only if told to.
    const hasName = protocol === 'rediss:' && !isIP(hostname.replace(/^\[|\]$/g, ''));
    const tls = hasName ? { tls: { servername: hostname } } : {};
    super(new (library().Redis)(url, { ...OWN_OPTIONS, ...tls, enableOfflineQueue: false }));
    this.listenTo(this.redis as Redis);
    this.connect().catch(ignore);
  }

  /** ioredis says `ready` until the turn after its socket has ended, which a process that was frozen has yet to get. */
  override get status(): RedisClient['status'] {
    const status = super.status;
    return status === 'ready' && !this.isCluster && !(this.redis as Redis).stream.writable ? 'down' : status;
  }

  override reroute(key?: string): void {
    const node = this.isCluster ? key && this.nodeClientAt(this.nodeOf(key)) : (this.redis as Redis);
    if (node) node.stream?.destroy();
    super.reroute();
  }

  override close(): void {
    super.close();
    if (this.isCluster) this.redis.disconnect();
    else this.reroute();
  }

  protected override async becomeReady(): Promise<void> {
    while (this.status !== 'ready') {
      if (this.isClosed) throw new Error('the limiter is closed');
      if (['wait', 'end'].includes(this.redis.status)) await this.attempt();
      else await nextPoll();
    }
  }

  protected override async onPlainError(error: Error, command: Command): Promise<Reply> {
    if (!isRedirect(error) || this.isClosed) throw error;
    if (!this.isCluster) this.joinCluster(this.redis as Redis);
    await this.connect();
    return this.send(command);
  }

  private async attempt(): Promise<void> {
    this.lastError = undefined;
    await this.redis.connect().catch((error: Error) => {
      this.lastError ??= error;
    });
    // A SELECT that fails is only an event, after which ioredis would carry on in database 0.
    if (!this.lastError || (this.isCluster && this.redis.status === 'ready')) return;
    if (!this.isCluster) this.reroute();
    throw this.lastError;
  }

  private listenTo(node: Redis): void {
    node.on('error', (error: Error & { code?: string; command?: { name: string } }) => {
      // A new error, without the `command`, which for a failed login holds the password.
      const reason = error.message || error.code;
      const isSelect = error.command?.name === 'select';
      const message = isSelect ? `cannot use database ${node.options.db}: ${reason}` : reason;
      this.lastError ??= Object.assign(new Error(message), { code: error.code });
      if (isSelect) node.stream.destroy();
    });
    node.on('connect', () => (this.isClosed ? node.stream.destroy() : node.stream.unref()));
  }

  private joinCluster(seed: Redis): void {
    const { host, port, username, password, tls, family } = seed.options;
    const cluster = new (library().Cluster)([{ host, port }], {
      redisOptions: { ...OWN_OPTIONS, username, password, tls, family },
      clusterRetryStrategy: null,
      lazyConnect: true,
      enableReadyCheck: false,
      // Our probes try again, on timers that keep no process alive.
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      // A certificate is for a name, so the name must not be turned into an address.
      dnsLookup: (name, done) => done(null, name),
    });
    cluster.on('error', ignore);
    cluster.on('+node', (node: Redis) => this.listenTo(node));
    this.redis = cluster;
    // After the replies that it still owes.
    seed.quit().catch(ignore);
  }
}
