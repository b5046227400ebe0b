import type { RedisServer } from '../test/support/redis-server';
import { PEERS, type Setup } from './contenders';
import type { MemoryWorker } from './memory-worker';
import { Remote } from './remote';
import { median, printTable } from './report';

const ALGORITHMS = ['fixed-window', 'sliding-window', 'token-bucket', 'sliding-log'] as const;

const measure: Remote<MemoryWorker>['call'] = async (name, ...args) => {
  const worker = new Remote<MemoryWorker>('memory-worker.ts');
  const result = await worker.call(name, ...args);
  await worker.stop();
  return result;
};

/** By MEMORY USAGE, over the keys that hold an address. */
async function redisBytes({ admin }: RedisServer): Promise<string> {
  const keys = await admin.keys('*.*.*.*');
  const sizes = await Promise.all(keys.map(async (key) => Number(await admin.memory('USAGE', key))));
  return `${median(sizes)} (most ${Math.max(...sizes)})`;
}

export async function memory(server: RedisServer): Promise<void> {
  const common = { limit: 100, windows: [3600] };
  const setups: [string, Setup][] = [
    ...ALGORITHMS.map((algorithm): [string, Setup] => [
      `express-weir, ${algorithm}`,
      { ...common, library: 'express-weir', options: { algorithm } },
    ]),
    ...PEERS.map((library): [string, Setup] => [library, { ...common, library }]),
  ];
  const rows: string[][] = [];
  for (const [name, setup] of setups) {
    const inProcess = await measure('bytesPerClient', setup, 1_000_000);
    await server.admin.flushall();
    await measure('bytesPerClient', { ...setup, redis: { port: server.port } }, 10_000);
    rows.push([name, inProcess.toFixed(0), await redisBytes(server)]);
  }
  printTable('Bytes for an IPv4 client, key included', ['', 'in memory, of a million', 'on Redis'], rows);

  const { longestPauseMs, bytesLeft } = await measure('expiry');
  const kilobytes = (bytes: number): string => `${(bytes / 1000).toFixed(1)} kB`;
  const bytes = (count: number): string => `${count.toFixed(0)} bytes`;
  printTable(
    'Bounds in memory',
    ['', 'measured'],
    [
      ['an idle middleware', kilobytes(await measure('bytesPerIdleLimiter', {}))],
      [
        'the same, with a count for every method',
        kilobytes(await measure('bytesPerIdleLimiter', { limit: 9, methods: { GET: [9, 9] } })),
      ],
      ['a client with a 12 kB key', bytes(await measure('bytesPerLongKey', 12_000))],
      ['a client with a 20-character key cut from 12 kB', bytes(await measure('bytesPerLongKey', 20))],
      [
        'each of maxKeys: 100,000, after 3,000,000 clients',
        bytes(await measure('bytesUnderFlood', 100_000, 3_000_000)),
      ],
      ['longest pause while a million expire', `${longestPauseMs.toFixed(1)} ms`],
      ['left after that', kilobytes(bytesLeft)],
    ],
  );
}

export async function scale(server: RedisServer): Promise<void> {
  const rows: string[][] = [];
  for (const redis of [undefined, server.url]) {
    for (const clients of [1e5, 1e6, 1e7]) {
      const [microseconds, bytes, resetAll] = await measure('atSize', { redis }, clients);
      const place = `${redis ? 'Redis' : 'in memory'}, ${clients.toLocaleString('en')} clients`;
      rows.push([place, microseconds.toFixed(2), bytes.toFixed(0), resetAll.toFixed(2)]);
    }
  }
  printTable(
    'For each client, as their number grows',
    ['', 'first request µs', 'bytes in memory', 'resetAll µs'],
    rows,
  );

  const logRows: string[][] = [];
  for (const limit of [100, 10_000, 1_000_000]) {
    const figures = [await measure('fullLog', null, limit), await measure('fullLog', server.url, limit)];
    logRows.push([limit.toLocaleString('en'), ...figures.map((figure) => figure.toFixed(2))]);
  }
  printTable('µs a request on a full sliding log, one in flight', ['limit', 'in memory', 'on Redis'], logRows);
}
