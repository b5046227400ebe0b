import { algorithms } from '../../algorithms';
import { ignore, inBackground, type Share, Shared } from '../../base';
import type { Operation, RuleCheck } from '../../config';
import { MustSplit, NoAnswer, type Result } from '../contract';
import { Breaker, FIRST_CONNECTION_MS, Health, Watchdog } from '../failover';
import { Batcher, type BatcherHost, type Job } from './batcher';
import { type Client, type Command, clientFor, type Reply, replyCode } from './clients';
import { routeKey, TAGS } from './keys';
import { Poller } from './poller';
import { checkLua, checkServer } from './self-check';

/** An answer can call for more: an undo, or keys sent again one by one, and then their undo. */
const DRAIN_ROUNDS = 4;

const NO_CHECK = { counter: '', algorithm: algorithms['fixed-window'], limit: 1, windowMs: 1, capacity: 1, cost: 0 };
/** Changes no count. Being a write, it fails on a server that is full or read-only, as a request would. */
const PING: Operation = { step: 'reset', checks: [NO_CHECK as RuleCheck], clients: [''] };

/** All that limiters with the same Redis, prefix and timeout share. It sends each job to the batcher for its keys. */
export class Connection implements BatcherHost {
  readonly watchdog: Watchdog;
  readonly poller: Poller = new Poller(this);
  /** None until the server has passed its self-check. Then one for each hash tag. The first takes all if they can mix. */
  private batchers: Batcher[] = [];
  keepsTagsApart = false;
  private readonly stopWatching: () => void;
  private opening: Promise<void> | undefined;
  private readonly opener: Breaker;

  constructor(
    readonly client: Client,
    readonly prefix: string,
    timeoutMs: number,
    readonly health: Health,
  ) {
    this.watchdog = new Watchdog(timeoutMs);
    this.opener = new Breaker({
      health,
      watchdog: this.watchdog,
      prepare: () => client.connect().then(() => this.check()),
      probe: () => checkLua(client, prefix),
      onStall: () => client.reroute(),
    });
    // It may have been read-only or full when it was checked.
    this.stopWatching = health.watch({ onUp: (isWhole) => isWhole && this.isProxy && void this.check().catch(ignore) });
  }

  /** Whether it looks like one server, but is several. */
  get isProxy(): boolean {
    return this.keepsTagsApart && !this.client.isCluster;
  }

  isUp(tag: number): boolean {
    return this.opener.cause === undefined && (this.batchers[this.keepsTagsApart ? tag : 0]?.isUp ?? true);
  }

  /** `tag` is that of all the job's keys, or undefined if they differ. */
  submit(job: Job, tag: number | undefined): void {
    if (this.batchers.length === 0 || this.opener.cause) {
      const submit = (): void => this.submit({ ...job, queuedAt: this.watchdog.now() }, tag);
      this.open().then(submit, (cause: Error) => job.reject(new NoAnswer(cause)));
    } else if (!this.keepsTagsApart) this.batchers[0].add(job);
    else if (tag === undefined) job.reject(new MustSplit([[...job.keys.keys()]]));
    else this.batchers[tag].add(job);
  }

  firstKeys(tag: number): string[] {
    return this.isProxy ? [routeKey(this.prefix, tag)] : [];
  }

  fail(tag: number, cause: Error): void {
    this.failNodeOf(routeKey(this.prefix, tag), cause);
  }

  keepTagsApart(): void {
    this.keepsTagsApart = true;
    this.batchers = TAGS.map((_, tag) => this.batchers[tag] ?? new Batcher(this, tag));
  }

  /** Resolves once every server has answered all that was sent before. Rejects with `WEIR_STORE_UNAVAILABLE`. */
  async ping(): Promise<void> {
    try {
      await this.open();
      await Promise.all(this.batchers.map(({ tag }) => this.pingTag(tag)));
    } catch (failure) {
      throw this.health.unavailable(failure instanceof NoAnswer ? failure.cause : (failure as Error));
    }
  }

  /** Resolves once what is on its way to a Redis that answers has arrived, though other limiters go on sending. */
  async drain(): Promise<void> {
    await this.opening?.catch(ignore);
    for (let round = 0; round < DRAIN_ROUNDS; round++) {
      await Promise.all(this.batchers.map(({ isBusy, tag }) => isBusy && this.pingTag(tag).catch(ignore)));
    }
  }

  /** Runs a command outside the batches. It rejects with `WEIR_STORE_UNAVAILABLE` rather than queue or wait for ever. */
  async command(
    command: Command,
    allowedMs = this.patienceMs,
    send = this.client.send.bind(this.client),
  ): Promise<Reply> {
    const { client, watchdog } = this;
    await this.open().catch((cause: Error) => Promise.reject(this.health.unavailable(cause)));
    // One that was written to a frozen server would run at the thaw, long after its caller was told that it had failed.
    if (!this.batchers.some(({ isUp }) => isUp)) throw this.health.unavailable();
    try {
      if (client.status !== 'ready') await watchdog.within(client.connect(), allowedMs);
      return await watchdog.within(
        inBackground(() => send(command)),
        allowedMs,
      );
    } catch (error) {
      const isSilent = replyCode(error as Error) === undefined && !/closed/i.test((error as Error).message);
      if (isSilent && command.keys.length > 0) this.failNodeOf(command.keys[0], error as Error);
      throw this.health.unavailable(error as Error);
    }
  }

  stop(): void {
    this.stopWatching();
    this.opener.stop();
    for (const batcher of this.batchers) batcher.stop();
    this.health.stop();
  }

  /** How long a first connection may take, and any command that no request waits for. */
  private get patienceMs(): number {
    return Math.max(this.watchdog.timeoutMs, FIRST_CONNECTION_MS);
  }

  private failNodeOf(key: string, cause: Error): void {
    const node = this.client.nodeOf(key);
    for (const batcher of this.batchers) {
      if (this.client.nodeOf(routeKey(this.prefix, batcher.tag)) === node) batcher.trip(cause);
    }
  }

  private pingTag(tag: number): Promise<Result> {
    return new Promise((resolve, reject) => {
      const keys = [`${routeKey(this.prefix, tag)}ping`];
      this.submit(
        { operation: PING, keys, now: undefined, queuedAt: this.watchdog.now(), refusals: undefined, resolve, reject },
        tag,
      );
    });
  }

  private open(): Promise<void> {
    const { client, opener, watchdog } = this;
    if (opener.cause) return Promise.reject(opener.cause);
    if (this.batchers.length > 0) return Promise.resolve();
    const startedAt = watchdog.now();
    let allowedMs = client.status === 'dormant' || client.status === 'starting' ? this.patienceMs : watchdog.timeoutMs;
    const deadline = (): number => {
      // A client that has failed to connect gets no more time than a request does.
      if (client.status === 'down') allowedMs = watchdog.timeoutMs;
      return startedAt + allowedMs;
    };
    this.opening ??= watchdog
      .until(
        inBackground(() => client.connect().then(() => this.check())),
        deadline,
        allowedMs,
      )
      .catch((cause: Error) => {
        opener.trip(cause);
        throw cause;
      });
    return this.opening;
  }

  private async check(): Promise<void> {
    const canMix = await checkServer(this.client, this.prefix);
    if (this.batchers.length === 0) this.batchers = [new Batcher(this, 0)];
    if (canMix) this.keepsTagsApart = false;
    else this.keepTagsApart();
  }
}

interface Server {
  client: Client;
  connections: Shared<string, Connection>;
  /** Of its connections, the health of those that are down. */
  ailing: Set<Health>;
}

const servers = new Shared<string | object, Server>();

/** `target` is the `redis` option. */
export function shareConnection(target: string | object, prefix: string, timeoutMs: number): Share<Connection> {
  const create = (): Server => ({ client: clientFor(target), connections: new Shared(), ailing: new Set() });
  const server = servers.take(target, () => inBackground(create));
  const { client, connections, ailing } = server.value;
  const share = connections.take(
    `${timeoutMs} ${prefix}`,
    () => new Connection(client, prefix, timeoutMs, new Health('Redis', ailing)),
  );
  return {
    value: share.value,
    release: () => {
      const wasLast = share.release();
      if (wasLast) share.value.stop();
      if (server.release()) client.close();
      return wasLast;
    },
  };
}
