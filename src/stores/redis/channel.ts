import { ignore } from '../../base/maybe';
import { Breaker } from '../breaker';
import type { Outcome } from '../contract';
import type { Health } from '../health';
import { chargedIndexes, undoOf } from '../operations';
import { FIRST_CONNECTION_MS, silence, type Watchdog, type Watcher } from '../watchdog';
import { argumentFor, type Batch, encodeBatch } from './batch';
import type { Connection } from './connection';
import { abandon, answer, type Job, jobForPart, mustArrive } from './job';
import { BATCH_SIZE, JobQueue } from './job-queue';
import { type Receipt, Receipts } from './receipts';
import { REPLY_HEADER_BYTES, readReply } from './reply';
import { type Route, routeTo } from './route';
import { replyCode } from './script';
import type { Turn } from './turn';

const MOST_FLIGHTS = 8;
const MOST_QUEUED = 1_000_000;
const MOST_QUEUED_IN_AN_OUTAGE = 100_000;
const LONE_FLIGHTS_OF_A_QUIET_CHANNEL = 16;
const EMPTY_BATCH = encodeBatch([]);
const NO_REPLY = Buffer.alloc(0);

/** A batch that has not been answered. */
interface Flight {
  jobs: Job[];
  batch: Batch;
  receipt: Receipt | undefined;
  isSent: boolean;
  /** By the channel's `listenedMs`. */
  launchedAt: number;
  allowedMs: number;
}

export interface ChannelHost {
  readonly connection: Connection;
  readonly health: Health;
  readonly watchdog: Watchdog;
  readonly turn: Turn;
  readonly timeoutMs: number;
  /** Whether no channel awaits a reply. */
  readonly isIdle: boolean;
  /** The channel's node has failed. */
  fail(channel: Channel, cause: Error): void;
  /** Redis will not take these jobs together, and has run none of them. */
  regroup(jobs: Job[], reason: 'slots-differ' | 'slot-moves'): void;
}

/** Sends jobs whose keys can share a script call, in batches, and sees that each takes effect at most once. */
export class Channel {
  readonly route: Route;
  private readonly breaker: Breaker;
  private readonly queue = new JobQueue();
  /** Not a Set, whose discarded tables would keep every batch alive until the next full collection. */
  private flights: Flight[] = [];
  private readonly receipts: Receipts;
  /** Since the watchdog began to watch this channel. Undefined while it does not. */
  private listenedMs: number | undefined = undefined;
  /** How many flights in a row have held one job, and had none beside them. */
  private loneFlights = 0;

  constructor(
    private readonly host: ChannelHost,
    receiptStem: string,
  ) {
    this.receipts = new Receipts(receiptStem);
    this.route = routeTo(host.connection, receiptStem);
    this.breaker = new Breaker({
      health: host.health,
      timeoutMs: host.timeoutMs,
      probe: () => this.probe(),
      onStall: () => host.connection.reroute(),
      onRecovery: () => this.flush(),
    });
  }

  get isUp(): boolean {
    return this.breaker.cause === undefined;
  }

  get isBusy(): boolean {
    return this.isUp && this.queue.length + this.flights.length > 0;
  }

  get awaitsReply(): boolean {
    return this.flights.length > 0 && this.isUp;
  }

  add(job: Job): void {
    const { cause } = this.breaker;
    if (cause || this.queue.length >= MOST_QUEUED) {
      abandon(job, cause ?? new Error(`over ${MOST_QUEUED} decisions are waiting for Redis`));
      if (mustArrive(job) && this.queue.length < MOST_QUEUED_IN_AN_OUTAGE) this.queue.push(job);
      return;
    }
    // Changes that are made together, as a lease's renewal is, must reach Redis together.
    if (this.isQuiet && !mustArrive(job)) {
      this.launch([job]);
      return;
    }
    this.queue.push(job);
    // While Redis has work in hand, a larger batch keeps nobody waiting.
    if (this.queue.length >= (this.flights.length < 2 ? BATCH_SIZE : 2 * BATCH_SIZE)) this.flush();
    else this.host.turn.flushAtEnd(this);
  }

  /** Answers every waiting caller with `cause`. Flights stay, since only Redis can say whether they ran. */
  trip(cause: Error): void {
    if (!this.isUp) return;
    this.breaker.trip(cause);
    this.abandonAll(cause);
  }

  /** Gives up the jobs that have not been sent. */
  takeQueued(): Job[] {
    return this.queue.takeAll();
  }

  stop(): void {
    this.breaker.stop();
    this.abandonAll(this.breaker.cause as Error);
  }

  flush(): void {
    while (this.isUp && this.queue.length > 0 && this.flights.length < MOST_FLIGHTS) {
      const jobs = this.queue.takeBatch();
      if (jobs.length > 0) this.launch(jobs);
    }
  }

  /** Whether jobs have been coming so far apart that one would wait for the turn's end in vain. */
  private get isQuiet(): boolean {
    return this.loneFlights >= LONE_FLIGHTS_OF_A_QUIET_CHANNEL && this.flights.length + this.queue.length === 0;
  }

  private abandonAll(cause: Error): void {
    for (const { jobs } of this.flights) for (const job of jobs) abandon(job, cause);
    for (const job of this.queue.takeAll()) this.add(job);
  }

  private launch(jobs: Job[]): void {
    const needsReceipt = !jobs[0].alone && jobs.some((job) => job.operation.step !== 'peek');
    const flight: Flight = {
      jobs,
      batch: encodeBatch(jobs),
      receipt: needsReceipt ? this.receipts.take() : undefined,
      isSent: false,
      launchedAt: this.listenedMs ?? 0,
      allowedMs: this.host.timeoutMs,
    };
    for (const earlier of this.flights) if (!earlier.isSent) this.send(earlier);
    this.send(flight);
    this.loneFlights = jobs.length + this.flights.length === 1 ? this.loneFlights + 1 : 0;
    this.flights = [...this.flights, flight];
    if (this.listenedMs === undefined) this.host.watchdog.watch(this.onTick);
    this.listenedMs ??= 0;
  }

  private readonly onTick: Watcher = (listenedMs) => {
    const { connection, timeoutMs, watchdog } = this.host;
    this.listenedMs = listenedMs;
    for (const flight of this.flights) {
      if (!this.isUp) break;
      const waitedMs = listenedMs - flight.launchedAt;
      if (connection.isStarting)
        flight.allowedMs = Math.max(timeoutMs, Math.min(waitedMs + timeoutMs, FIRST_CONNECTION_MS));
      if (waitedMs >= flight.allowedMs) this.host.fail(this, connection.lastError ?? silence(flight.allowedMs));
      else if (!flight.isSent) this.send(flight);
    }
    if (this.awaitsReply) return;
    this.listenedMs = undefined;
    watchdog.forget(this.onTick);
  };

  private send(flight: Flight): void {
    if (!this.host.connection.ensureReady()) return;
    flight.isSent = true;
    this.call(flight.batch, flight.receipt, (reply) => this.land(flight, reply)).catch((error: Error) =>
      this.onError(flight, error),
    );
  }

  private call(batch: Batch, receipt: Receipt | undefined, read: (reply: Buffer) => void): Promise<void> {
    const keys = receipt ? [...batch.keys, receipt.key] : batch.keys;
    try {
      return this.route.run(keys, argumentFor(batch, receipt?.sequence), read);
    } catch (error) {
      // As ioredis 5 does when it auto-pipelines to a slot that has no node. From a timer, that would end the process.
      this.host.connection.reroute();
      return Promise.reject(error);
    }
  }

  private onError(flight: Flight, error: Error): void {
    if (!this.flights.includes(flight)) return;
    const code = replyCode(error);
    if (code === 'CROSSSLOT' || code === 'ASK' || code === 'TRYAGAIN') {
      this.end(flight, true);
      const wanted = flight.jobs.filter((job) => !job.abandoned || mustArrive(job));
      this.host.regroup(wanted, code === 'CROSSSLOT' ? 'slots-differ' : 'slot-moves');
    } else if (code === undefined && !flight.jobs[0].alone) {
      flight.isSent = false;
    } else {
      this.host.fail(this, error);
    }
  }

  private land(flight: Flight, reply: Buffer): void {
    if (!this.flights.includes(flight)) return;
    const { jobs } = flight;
    const hasRun = reply.length > REPLY_HEADER_BYTES;
    // An empty reply means that the receipt holds a number that we never gave it.
    this.end(flight, reply.length > 0);
    if (!hasRun) {
      this.queue.restore(jobs.filter((job) => !job.abandoned || mustArrive(job)));
      this.host.turn.flushAtEnd(this);
      return;
    }
    if (!this.isQuiet && this.host.isIdle) this.host.turn.flushEarly();
    try {
      readReply(jobs, reply, this.deliver);
    } catch (error) {
      // As from a receipt that someone has cut short. Those that have had their answer take no notice.
      for (const job of jobs) abandon(job, error as Error);
    }
  }

  private readonly deliver = (job: Job, outcome: Outcome): void => {
    if (!job.abandoned) answer(job, outcome);
    else if (job.operation.step === 'consume') {
      // Its caller was answered without Redis, so what Redis charged must not stand.
      const charged = chargedIndexes(job.operation, outcome);
      if (charged.length > 0) this.add(jobForPart(job, undoOf(job.operation, outcome, charged), charged));
    }
  };

  private end(flight: Flight, isReceiptSound: boolean): void {
    this.flights = this.flights.filter((other) => other !== flight);
    if (flight.receipt && isReceiptSound) this.receipts.giveBack(flight.receipt);
    if (this.queue.length > 0) this.host.turn.flushAtEnd(this);
  }

  /**
   * Settles each flight in doubt by sending an empty batch under its number. If the flight ran, its reply comes back;
   * if not, now it never can. Then one more write shows that Redis can count: a full or read-only one still reads.
   */
  private async probe(): Promise<void> {
    if (!(await this.host.connection.becomesReady())) throw new Error('not connected');
    // Newest first, since the jobs of one that did not run go back to the head of the queue.
    const flights = this.flights.toReversed();
    const receipt = this.receipts.take();
    try {
      for (const flight of flights) {
        if (flight.receipt) await this.call(EMPTY_BATCH, flight.receipt, (reply) => this.land(flight, reply));
      }
      await this.call(EMPTY_BATCH, receipt, ignore);
      // A reply that was only late has come by now. With no receipt to ask, a flight that was sent is taken to have run.
      for (const flight of flights) {
        if (flight.isSent) this.end(flight, false);
        else this.land(flight, NO_REPLY);
      }
    } catch (error) {
      // After a failover, the same address may lead to the new primary.
      if (replyCode(error as Error) === 'READONLY') this.host.connection.reroute();
      throw error;
    } finally {
      this.receipts.giveBack(receipt);
    }
  }
}
