import { RedisServer } from '../test/support/redis-server';
import type { OutageWorker } from './outage-worker';
import { Remote } from './remote';
import { isPicked, printTable } from './report';

type Section = (worker: Remote<OutageWorker>, server: RedisServer) => Promise<string[][]>;

const CLIENTS = 999_000;
const RULE = { name: 'api', limit: 100, window: '1h' };
const ms = (value: number): string => `${value.toFixed(0)} ms`;
const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(1)} MB`;

/** Leaves the worker with `clients` that Redis has not heard of. */
async function fillInOutage(
  worker: Remote<OutageWorker>,
  server: RedisServer,
  clients: number,
  computesLimit = false,
): Promise<number> {
  await worker.call('open', { ...RULE, redis: server.url }, computesLimit);
  server.freeze();
  return (await worker.call('visit', clients)).stallMs;
}

const madePerRequest =
  (closes: boolean): Section =>
  async (worker, { url }) => {
    const { bytes, idleCpu } = await worker.call('leftBy', 12_000, { ...RULE, redis: url }, closes);
    const title = `12,000 limiters of one name, ${closes ? 'closed' : 'never closed'}`;
    return [[title, `${megabytes(bytes)} left, ${(100 * idleCpu).toFixed(1)}% of a core when idle`]];
  };

const closeAfterOutage =
  (computesLimit: boolean): Section =>
  async (worker, server) => {
    await fillInOutage(worker, server, 100_000, computesLimit);
    server.thaw();
    await worker.call('recover');
    const closing = await worker.call('close');
    const keys = (await server.admin.dbsize()).toLocaleString('en');
    const title = `close() with 100,000 clients to report${computesLimit ? ', and a limit function' : ''}`;
    return [[title, `${ms(closing.ms)}, ${keys} keys on Redis`]];
  };

const SECTIONS: Record<string, Section> = {
  async lapse(worker, server) {
    const stallMs = await fillInOutage(worker, server, CLIENTS);
    const bytes = await worker.call('bytesHeld');
    const lapse = await worker.call('lapse', 2 * 3_600_000);
    return [
      ['999,000 clients in an outage', `${(bytes / CLIENTS).toFixed(0)} bytes each, longest stall ${ms(stallMs)}`],
      [
        'once their windows end',
        `${megabytes(await worker.call('bytesHeld'))} left, longest stall ${ms(lapse.stallMs)}`,
      ],
    ];
  },

  async recovery(worker, server) {
    await fillInOutage(worker, server, CLIENTS);
    const waiting = worker.call('wait', 20_000);
    server.thaw();
    const { stallMs } = await waiting;
    const keys = (await server.admin.dbsize()).toLocaleString('en');
    return [['20 s after that outage ends', `${keys} keys on Redis, longest stall ${ms(stallMs)}`]];
  },

  async computed(worker, server) {
    const stallMs = await fillInOutage(worker, server, CLIENTS, true);
    const each = ((await worker.call('bytesHeld')) / CLIENTS).toFixed(0);
    return [
      ['999,000 clients in an outage, with a limit function', `${each} bytes each, longest stall ${ms(stallMs)}`],
    ];
  },

  close: closeAfterOutage(false),
  'close-computed': closeAfterOutage(true),

  async 'close-down'(worker, server) {
    await fillInOutage(worker, server, 100_000);
    return [['close() with 100,000, and Redis still down', ms((await worker.call('close')).ms)]];
  },

  async slots(worker, server) {
    await worker.call('open', { concurrency: 1, redis: server.url, timeout: '10s' });
    await worker.call('visit', 20_000);
    return [['renewing 20,000 concurrency slots', `longest stall ${ms((await worker.call('wait', 10_000)).stallMs)}`]];
  },

  unclosed: madePerRequest(false),
  closed: madePerRequest(true),
};

export async function outage(): Promise<void> {
  const rows: string[][] = [];
  for (const name of Object.keys(SECTIONS).filter(isPicked)) {
    const [worker, server] = [new Remote<OutageWorker>('outage-worker.ts'), await RedisServer.start()];
    rows.push(...(await SECTIONS[name](worker, server).finally(() => Promise.all([worker.stop(), server.stop()]))));
  }
  printTable('Memory and stalls around an outage', ['', 'measured'], rows);
}
