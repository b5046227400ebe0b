import fixedWindow from '../../algorithms/fixed-window';
import { show, WeirError } from '../../base/errors';
import { ignore } from '../../base/maybe';
import { type Share, Shared } from '../../base/shared';
import { type RunPart, runApart } from '../apart';
import type { Operation } from '../contract';
import { Health } from '../health';
import { outcomeOf } from '../operations';
import { FIRST_CONNECTION_MS, Watchdog } from '../watchdog';
import { Channel, type ChannelHost } from './channel';
import { type Client, Connection } from './connection';
import { answer, type Job, jobForPart } from './job';
import { TAGS } from './keys';
import { Turn } from './turn';

/** An answer can call for more: an undo, or keys sent again one by one, and then their undo. */
const DRAIN_ROUNDS = 4;

function unavailable(cause: Error): never {
  throw new WeirError('WEIR_STORE_UNAVAILABLE', `Redis is unavailable (${show(cause.message)}).`, { cause });
}

/** The indexes of `tags`, grouped by tag. */
function groupByTag(tags: number[]): number[][] {
  return [...new Set(tags)].map((tag) => [...tags.keys()].filter((index) => tags[index] === tag));
}

/** All that limiters with the same Redis, prefix and timeout share. It sends each job to the channel for its keys. */
export class Link implements ChannelHost {
  readonly watchdog: Watchdog;
  readonly turn = new Turn();
  /** One for each hash tag where the server enforces slots. Elsewhere one, which takes any key. */
  private readonly channels: Channel[] = [];

  constructor(
    readonly connection: Connection,
    private readonly prefix: string,
    readonly timeoutMs: number,
    readonly health: Health,
  ) {
    this.watchdog = new Watchdog(timeoutMs);
    this.openChannels(connection.client.isCluster ? TAGS.length : 1);
  }

  get isIdle(): boolean {
    return !this.channels.some((channel) => channel.awaitsReply);
  }

  isUp(tag: number): boolean {
    return this.channels[tag % this.channels.length].isUp;
  }

  submit(job: Job): void {
    if (this.channels.length === 1) this.channels[0].add(job);
    else if (typeof job.tags === 'number') this.channels[job.tags].add(job);
    else this.submitApart(job, groupByTag(job.tags));
  }

  fail(failed: Channel, cause: Error): void {
    const node = failed.route.node();
    for (const channel of this.channels) if (channel.route.node() === node) channel.trip(cause);
  }

  regroup(jobs: Job[], reason: 'slots-differ' | 'slot-moves'): void {
    const misplaced = reason === 'slots-differ' && this.channels.length === 1 ? this.channels[0].takeQueued() : [];
    if (reason === 'slots-differ') this.openChannels(TAGS.length);
    for (const job of jobs) {
      // Keys with one tag that still differ in slot, as under a keyPrefix with braces, can only go one by one too.
      if (reason === 'slots-differ' && !job.regrouped) this.submit({ ...job, regrouped: true });
      else
        this.submitApart(
          { ...job, alone: true },
          Array.from(job.keys.keys(), (index) => [index]),
        );
    }
    for (const job of misplaced) this.submit(job);
  }

  /** Resolves once Redis has answered all that was sent before, and rejects as a decision would fail. */
  reach(tag = 0): Promise<unknown> {
    const check = { counter: '', algorithm: fixedWindow, limit: 1, windowMs: 1, capacity: 1, cost: 0 };
    const operation: Operation = { step: 'peek', checks: [check], clients: [''] };
    const call = {
      operation,
      keys: [this.receiptStem(tag)],
      hash: undefined,
      tags: tag,
      now: undefined,
      refusals: undefined,
    };
    return new Promise((resolve, reject) => {
      this.submit({ ...call, caller: { resolve, reject }, abandoned: false, regrouped: false, alone: false });
    }).catch(unavailable);
  }

  /** Runs plain commands, off the path of requests. It rejects rather than queue them or wait for ever. */
  async command<T>(send: (client: Client) => Promise<T>): Promise<T> {
    // One that was written to a frozen server would run at the thaw, long after its caller was told that it had failed.
    if (!this.connection.ensureReady() || !this.channels.some((channel) => channel.isUp)) await this.reach();
    const allowedMs = Math.max(this.timeoutMs, FIRST_CONNECTION_MS);
    return this.watchdog.within(send(this.connection.client), allowedMs).catch(unavailable);
  }

  /** Resolves once what is on its way to a Redis that answers has arrived, though other limiters go on sending. */
  async drain(): Promise<void> {
    for (let round = 0; round < DRAIN_ROUNDS; round++) {
      await Promise.all(this.channels.map((channel, tag) => channel.isBusy && this.reach(tag).catch(ignore)));
    }
  }

  stop(): void {
    for (const channel of this.channels) channel.stop();
    this.health.stop();
  }

  private openChannels(count: number): void {
    for (let tag = this.channels.length; tag < count; tag++) {
      this.channels.push(new Channel(this, this.receiptStem(tag)));
    }
  }

  private receiptStem(tag: number): string {
    return `${this.prefix}:receipt:{${TAGS[tag]}}`;
  }

  private submitApart(job: Job, groups: number[][]): void {
    const runPart: RunPart = (part, indexes) =>
      outcomeOf(part, (caller) => this.submit(jobForPart(job, part, indexes, caller)));
    runApart(job.operation, groups, runPart).then(
      (outcome) => answer(job, outcome),
      (error: Error) => job.caller.reject(error),
    );
  }
}

interface Server {
  connection: Connection;
  links: Shared<string, Link>;
  /** Of its links, the health of those that are down. */
  ailing: Set<Health>;
}

const servers = new Shared<string | Client, Server>();

export function shareLink(target: string | Client, prefix: string, timeoutMs: number): Share<Link> {
  const server = servers.take(target, () => ({
    connection: new Connection(target),
    links: new Shared(),
    ailing: new Set(),
  }));
  const { connection, links, ailing } = server.value;
  const link = links.take(
    `${timeoutMs} ${prefix}`,
    () => new Link(connection, prefix, timeoutMs, new Health('Redis', ailing)),
  );
  return {
    value: link.value,
    release: () => {
      const wasLast = link.release();
      if (wasLast) link.value.stop();
      if (server.release()) connection.close();
      return wasLast;
    },
  };
}
