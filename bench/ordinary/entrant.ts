import { setTimeout as sleep } from 'node:timers/promises';
import { RedisServer } from '../../test/support/redis-server';
import { addressOf } from '../load';
import { cpuMicroseconds, replicatedBytes, startReplicationStream } from '../redis-usage';
import { Remote } from '../remote';
import type { AppWorker } from './app-worker';
import type { DelayWorker } from './delay-worker';
import type { Entry } from './entries';
import { CLIENTS, Visitors } from './visitors';

const [DIRECT, DELAYED] = [0, 1];
/** With fewer, Node is still compiling during the first rounds. */
const WARM_UP_REQUESTS = 49_000;
/** Longer than the period of `syncEvery`, so that a round starts and ends with as much unreported. */
const LEAD_IN_SECONDS = 0.12;

/** In microseconds and bytes, for each request. */
export interface Round {
  times: number[];
  nodeCpu: number;
  redisCpu: number;
  bytes: number;
}

/** An Express process with a Redis of its own, which it reaches either directly or through the delay. */
export class Entrant {
  private constructor(
    readonly entry: Entry,
    readonly ports: { direct: number; delayed: number },
    private readonly server: RedisServer,
    private readonly worker: Remote<AppWorker>,
    private readonly visitors: Visitors,
  ) {}

  static async start(entry: Entry, proxy: Remote<DelayWorker>): Promise<Entrant> {
    const server = await RedisServer.start();
    await startReplicationStream(server);
    const ports = { direct: server.port, delayed: await proxy.call('open', server.port) };
    const ways = [ports.direct, ports.delayed].map((port) =>
      entry.limiters.map((setup) => ({ ...setup, redis: { port } })),
    );
    const worker = new Remote<AppWorker>('ordinary/app-worker.ts');
    return new Entrant(entry, ports, server, worker, new Visitors(await worker.call('start', ways)));
  }

  async warmUp(): Promise<void> {
    await this.worker.call('choose', DELAYED);
    await this.visitors.oneByOne(CLIENTS);
    await this.worker.call('choose', DIRECT);
    await this.visitors.oneByOne(WARM_UP_REQUESTS);
    this.visitors.leave();
  }

  async round(perSecond: number, seconds: number, isDelayed: boolean): Promise<Round> {
    const count = Math.round(perSecond * seconds);
    await this.worker.call('choose', isDelayed ? DELAYED : DIRECT);
    await this.visitors.atRate(perSecond, perSecond * LEAD_IN_SECONDS);
    const before = await this.totals();
    await this.visitors.atRate(perSecond, count);
    const after = await this.totals();
    this.visitors.leave();
    const each = (figure: Exclude<keyof Round, 'times'>): number => (after[figure] - before[figure]) / count;
    return { times: after.times, nodeCpu: each('nodeCpu'), redisCpu: each('redisCpu'), bytes: each('bytes') };
  }

  /** Throws unless each limiter has counted just what the first client sent. */
  async checkCounts(): Promise<void> {
    await sleep(2000 * LEAD_IN_SECONDS);
    const [counts, sent] = [await this.worker.call('used', addressOf(0)), Math.ceil(this.visitors.sent / CLIENTS)];
    if (counts.some((count) => count !== sent)) throw new Error(`${this.entry.name} counted ${counts} of ${sent}.`);
  }

  async stop(): Promise<void> {
    await this.worker.stop();
    await this.server.stop();
  }

  private async totals(): Promise<Round> {
    const [{ cpu, times }, redisCpu, bytes] = await Promise.all([
      this.worker.call('usage'),
      cpuMicroseconds(this.server),
      replicatedBytes(this.server),
    ]);
    return { times, nodeCpu: cpu, redisCpu, bytes };
  }
}
