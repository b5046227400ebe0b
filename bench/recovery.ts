import { setTimeout as sleep } from 'node:timers/promises';
import { createLimiter, type Limiter } from 'express-weir';
import { FaultProxy } from '../test/support/fault-proxy';
import { RedisServer } from '../test/support/redis-server';
import { until } from '../test/support/until';
import { isPicked, median, percentile, printTable } from './report';

const OUTAGES = 8;
const LONGEST_OUTAGE_MS = 3500;
/** A store that fails again sooner than this is left alone for longer. */
const CALM_MS = 1100;

interface Fault {
  redis: string | object;
  begin(): unknown;
  end(): unknown;
}

const killed = (server: RedisServer, redis: Fault['redis']): Fault => ({
  redis,
  begin: () => server.kill(),
  end: () => server.start(),
});

const FAULTS: Record<string, (server: RedisServer, proxy: FaultProxy) => Fault> = {
  'frozen (SIGSTOP)': (server) => ({ redis: server.url, begin: () => server.freeze(), end: () => server.thaw() }),
  'killed, with a URL': (server) => killed(server, server.url),
  'killed, with your client': (server) => killed(server, server.client()),
  'packets dropped, with a URL': (_, proxy) => ({
    redis: `redis://127.0.0.1:${proxy.port}`,
    begin: () => proxy.blackHole(),
    end: () => proxy.heal(),
  }),
};

async function millisecondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function timeOutages(limiter: Limiter, { begin, end }: Fault): Promise<string[]> {
  const [first, later, back]: number[][] = [[], [], []];
  const ask = (): Promise<number> => millisecondsOf(() => limiter.consume('a'));
  for (let outage = 1; outage <= OUTAGES; outage++) {
    await sleep(CALM_MS);
    await ask();
    await begin();
    // Lengths differ, so that an outage ends at any point between two attempts to connect.
    const endsAt = performance.now() + (LONGEST_OUTAGE_MS * outage) / OUTAGES;
    first.push(await ask());
    for (; performance.now() < endsAt; await sleep(1)) later.push(await ask());
    await end();
    back.push(await millisecondsOf(() => until(async () => !(await limiter.consume('a')).degraded)));
  }
  const seconds = (milliseconds: number): string => `${(milliseconds / 1000).toFixed(2)} s`;
  return [
    `${median(first).toFixed(0)} ms`,
    `${percentile(later, 0.99).toFixed(2)} ms`,
    `${seconds(median(back))}, ${seconds(Math.max(...back))}`,
  ];
}

/** How long requests wait when Redis fails, and how soon counts are shared once it is back. */
export async function recovery(): Promise<void> {
  const rows: string[][] = [];
  for (const name of Object.keys(FAULTS).filter(isPicked)) {
    const server = await RedisServer.start();
    const proxy = await FaultProxy.start(server.port);
    const fault = FAULTS[name](server, proxy);
    const limiter = createLimiter({ limit: 1e9, window: '1h', redis: fault.redis as string, logger: { warn() {} } });
    try {
      rows.push([name, ...(await timeOutages(limiter, fault))]);
    } finally {
      await limiter.close();
      await Promise.all([proxy.stop(), server.stop()]);
    }
  }
  printTable(
    'Eight outages of each kind',
    ['', 'first request', 'later ones, p99', 'shared again: median, worst'],
    rows,
  );
}
