import { randomBytes } from 'node:crypto';
import { setImmediate, setTimeout } from 'node:timers';
import { ignore, inBackground } from '../../base';
import { MustSplit, NoAnswer, type Result } from '../contract';
import { Breaker, type Health, silence, type Watchdog, type Watcher } from '../failover';
import { type Client, type Reply, replyCode } from './clients';
import { argumentOf, type Batch, type Call, decodeReply, encodeBatch, runDriver } from './driver';
import { receiptKey, routeKey, TAGS } from './keys';
import type { KnownRefusals } from './known-refusals';

/** Enough to spread the cost of a call, and few enough that Node and Redis each have a batch to work on. */
const BATCH_SIZE = 32;
/** Redis serves nobody else while a script runs, and Lua cannot unpack over 8,000 keys. */
const MOST_KEYS = 1024;
/** With this many batches under way, jobs wait for the end of the turn, and go in larger ones. */
const BUSY_FLIGHTS = 8;
/** A server that is out of memory takes a small write now and then. It must have room for more than that. */
const PROBE_PADDING_BYTES = 256 * 1024;

export interface Job extends Call {
  /** By the watchdog's clock. */
  queuedAt: number;
  refusals: KnownRefusals | undefined;
  resolve(result: Result): void;
  reject(failure: NoAnswer | MustSplit): void;
}

/**
 * A key on Redis that holds the number and reply of the last batch that used it. One batch uses it at a time, so
 * that batch can be sent any number of times, by the client library or by us, and runs once.
 */
interface Receipt {
  key: string;
  sequence: number;
}

/** A batch that has not been answered. */
interface Flight {
  jobs: Job[];
  batch: Batch;
  /** Reads need none. Nor can a write have one while its slot moves, since Redis then takes only one key at a time. */
  receipt: Receipt | undefined;
  isSent: boolean;
  /** A connection broke under it, so it may have run, whatever Redis says to a later sending. */
  mayHaveRun?: boolean;
  deadline: number;
}

export interface BatcherHost {
  readonly client: Client;
  readonly prefix: string;
  readonly health: Health;
  readonly watchdog: Watchdog;
  /** The keys that must come first in a call for a tag. */
  firstKeys(tag: number): string[];
  /** The server that holds the tag has failed. */
  fail(tag: number, cause: Error): void;
  /** From now on, each call keeps to one slot. */
  keepTagsApart(): void;
}

const isWrite = ({ operation }: Job): boolean => operation.step !== 'peek';
const eachAlone = ({ keys }: Job): MustSplit => new MustSplit(keys.map((_, index) => [index]));
const again = ({ keys }: Job): MustSplit => new MustSplit([[...keys.keys()]]);

/** Sends jobs whose keys can share a script call, in batches, and finds out of each whether it ran. */
export class Batcher {
  private readonly breaker: Breaker;
  private queue: Job[] = [];
  /** Oldest first. */
  private flights: Flight[] = [];
  private readonly spareReceipts: Receipt[] = [];
  private isFlushDue = false;

  constructor(
    private readonly host: BatcherHost,
    readonly tag: number,
  ) {
    this.breaker = new Breaker({
      health: host.health,
      watchdog: host.watchdog,
      prepare: () => this.settleDoubts(),
      probe: () => this.probe(),
      onStall: () => host.client.reroute(routeKey(host.prefix, tag)),
    });
  }

  get isUp(): boolean {
    return this.breaker.cause === undefined;
  }

  get isBusy(): boolean {
    return this.isUp && this.queue.length + this.flights.length > 0;
  }

  add(job: Job): void {
    const { cause } = this.breaker;
    if (cause) {
      job.reject(new NoAnswer(cause));
      return;
    }
    if (this.queue.push(job) === 1) this.host.watchdog.watch(this.onTick);
    if (this.queue.length >= BATCH_SIZE && this.flights.length < BUSY_FLIGHTS) inBackground(this.flush);
    else if (!this.isFlushDue) this.flushAtEndOfTurn();
  }

  /** Answers every waiting caller with `cause`. Flights stay, since only Redis can say whether they ran. */
  trip(cause: Error): void {
    if (!this.isUp) return;
    this.breaker.trip(cause);
    this.abandonAll(cause);
  }

  stop(): void {
    const wasUp = this.isUp;
    this.breaker.stop();
    if (wasUp) this.abandonAll(this.breaker.cause as Error);
  }

  private flushAtEndOfTurn(): void {
    this.isFlushDue = true;
    inBackground(() =>
      setImmediate(() => {
        this.isFlushDue = false;
        this.flush();
        if (this.queue.length > 0) this.flushAtEndOfTurn();
      }),
    );
  }

  /** Sends a few batches and no more, so that replies are read in between. */
  private readonly flush = (): void => {
    let next = 0;
    for (let sent = 0; sent < BUSY_FLIGHTS && next < this.queue.length; sent++) {
      const jobs: Job[] = [];
      for (let keys = 0; keys < MOST_KEYS && next < this.queue.length; next++) {
        const job = this.queue[next];
        // Redis may have refused this client while the job waited.
        const known = job.refusals?.recall(job.operation);
        if (known) job.resolve(known);
        else keys += jobs[jobs.push(job) - 1].keys.length;
      }
      if (jobs.length > 0) this.launch(jobs, encodeBatch(jobs, this.host.firstKeys(this.tag)), jobs.some(isWrite));
    }
    this.queue = this.queue.slice(next);
  };

  private launch(jobs: Job[], batch: Batch, needsReceipt: boolean): void {
    const receipt = needsReceipt ? this.takeReceipt() : undefined;
    const flight = { jobs, batch, receipt, isSent: false, deadline: jobs[0].queuedAt + this.host.watchdog.timeoutMs };
    this.flights.push(flight);
    this.send(flight);
  }

  private takeReceipt(): Receipt {
    const used = this.spareReceipts.pop();
    if (used) return { key: used.key, sequence: used.sequence + 1 };
    return { key: receiptKey(this.host.prefix, this.tag, randomBytes(12).toString('base64url')), sequence: 1 };
  }

  private readonly onTick: Watcher = (now) => {
    if (!this.isBusy) return undefined;
    const { timeoutMs } = this.host.watchdog;
    const deadline = this.flights[0]?.deadline ?? this.queue[0].queuedAt + timeoutMs;
    if (now < deadline) return deadline;
    this.host.fail(this.tag, silence(timeoutMs));
    this.trip(silence(timeoutMs));
    return undefined;
  };

  private send(flight: Flight): void {
    const { client, watchdog } = this.host;
    if (client.status !== 'ready') {
      // A command in the library's own queue would run when it reconnects, however late that is.
      const send = (): unknown => this.isUp && this.flights.includes(flight) && this.send(flight);
      client.connect().then(send, (error: Error) => this.host.fail(this.tag, error));
      return;
    }
    flight.isSent = true;
    // A server that lacks the script has answered all the same, and the script needs a round trip of its own.
    const onNoScript = (): void => {
      flight.deadline = watchdog.now() + watchdog.timeoutMs;
    };
    this.call(flight.batch, flight.receipt, [], onNoScript).then(
      (reply) => this.land(flight, reply as Buffer),
      (error: Error) => this.onError(flight, error),
    );
  }

  private call(batch: Batch, receipt: Receipt | undefined, padding: string[], onNoScript?: () => void): Promise<Reply> {
    const keys = receipt ? [...batch.keys, receipt.key] : batch.keys;
    const args = [argumentOf(batch, receipt?.sequence), ...padding];
    return runDriver(this.host.client, keys, args, keys.length === 1 && !receipt, onNoScript);
  }

  private land(flight: Flight, reply: Buffer): void {
    if (!this.flights.includes(flight)) return;
    const { jobs } = flight;
    let results: Result[] | undefined;
    try {
      results = decodeReply(jobs, reply);
    } catch (error) {
      // As from a receipt that someone has cut short.
      for (const job of jobs) job.reject(new NoAnswer(error as Error));
    }
    // An empty reply means that the receipt holds a number that we never gave it.
    this.end(flight, reply.length > 0);
    for (const [index, job] of jobs.entries()) {
      if (!results) job.reject(again(job));
      else {
        job.refusals?.learn(job.operation, results[index]);
        job.resolve(results[index]);
      }
    }
  }

  private end(flight: Flight, isReceiptSound: boolean): void {
    this.flights = this.flights.filter((other) => other !== flight);
    if (flight.receipt && isReceiptSound) this.spareReceipts.push(flight.receipt);
  }

  private onError(flight: Flight, error: Error): void {
    if (!this.flights.includes(flight)) return;
    const code = replyCode(error);
    const canRepeat = flight.receipt !== undefined || !flight.jobs.some(isWrite);
    // Servers have their own words for CROSSSLOT.
    const isAboutSlots = code !== undefined && code !== 'CLUSTERDOWN' && /slot/i.test(error.message);
    if (
      (code === 'ASK' || code === 'TRYAGAIN' || isAboutSlots) &&
      !flight.mayHaveRun &&
      flight.batch.keys.length + Number(!!flight.receipt) > 1
    ) {
      this.end(flight, true);
      const mixesTags = isAboutSlots && flight.batch.keys.some((key) => !key.includes(`{${TAGS[this.tag]}}`));
      if (mixesTags) this.host.keepTagsApart();
      for (const job of flight.jobs) {
        if (mixesTags || !this.isUp) job.reject(again(job));
        else if (job.keys.length > 1) job.reject(eachAlone(job));
        else this.launch([job], encodeBatch([job], []), false);
      }
    } else if (code === undefined && canRepeat) {
      flight.mayHaveRun = flight.receipt !== undefined;
      // After a pause, since the library may not know yet that its connection is gone.
      setTimeout(() => this.isUp && this.flights.includes(flight) && this.send(flight), 5).unref();
    } else {
      if (code !== undefined && !flight.receipt) flight.isSent = false;
      this.host.fail(this.tag, error);
      this.trip(error);
    }
  }

  private abandonAll(cause: Error): void {
    for (const flight of this.flights) {
      const isInDoubt = flight.isSent && flight.receipt !== undefined;
      for (const job of flight.jobs) {
        const { reject, operation } = job;
        if (!flight.isSent || !isWrite(job)) reject(new NoAnswer(cause));
        else
          reject(isInDoubt ? new NoAnswer(cause, lateResultOf(job)) : new NoAnswer(cause, undefined, operation.checks));
      }
      if (!isInDoubt) this.end(flight, true);
    }
    for (const job of this.queue.splice(0)) job.reject(new NoAnswer(cause));
  }

  /** Sends an empty batch under the number of each flight. If the flight ran, its reply comes back. If not, now it never can. */
  private async settleDoubts(): Promise<void> {
    await this.host.client.connect();
    const settle = async (flight: Flight): Promise<void> =>
      this.land(flight, (await this.callEmpty(flight.receipt as Receipt, [])) as Buffer);
    await Promise.all(this.flights.map(settle));
  }

  /** A write, since a server that is full or read-only still reads. */
  private async probe(): Promise<void> {
    const receipt = this.takeReceipt();
    const isFull = replyCode(this.breaker.cause as Error) === 'OOM';
    const call = this.callEmpty(receipt, isFull ? [' '.repeat(PROBE_PADDING_BYTES)] : []);
    call.catch(ignore).then(() => this.spareReceipts.push(receipt));
    await call;
  }

  private callEmpty(receipt: Receipt, padding: string[]): Promise<Reply> {
    const { client } = this.host;
    return this.call(encodeBatch([], this.host.firstKeys(this.tag)), receipt, padding).catch((error: Error) => {
      // After a failover, the same address may lead to the new primary.
      if (replyCode(error) === 'READONLY' || (client.isCluster && !replyCode(error))) client.reroute();
      throw error;
    });
  }
}

/** Points a job, whose caller has had its answer, at a promise of what Redis says in the end. */
function lateResultOf(job: Job): Promise<Result | undefined> {
  return new Promise((resolve) => {
    job.resolve = resolve;
    job.reject = () => resolve(undefined);
  });
}
