import type { RedisServer } from '../test/support/redis-server';
import { FEATURES } from './feature-list';
import type { FeaturesWorker } from './features-worker';
import { Remote } from './remote';
import { isPicked, printTable } from './report';

const CLIENTS = (process.env.CLIENTS ?? '100,1000000').split(',').map(Number);

/** Each feature, through each interface, on each store, with few clients and with many. */
export async function features(server: RedisServer): Promise<void> {
  const rows: string[][] = [];
  for (const [name, { httpOnly, redisOnly, call }] of Object.entries(FEATURES)) {
    if (!isPicked(name)) continue;
    const row = [name];
    for (const redis of [null, server.url]) {
      for (const viaMiddleware of [false, true]) {
        const figures: string[] = [];
        for (const clients of (viaMiddleware ? call : httpOnly) || (redisOnly && !redis) ? [] : CLIENTS) {
          await server.admin.flushall();
          const worker = new Remote<FeaturesWorker>('features-worker.ts');
          figures.push((await worker.call('time', name, redis, viaMiddleware, clients)).toFixed(2));
          await worker.stop();
        }
        row.push(figures.join(' / '));
      }
    }
    rows.push(row);
    // The whole table takes minutes.
    console.error(row.join(' | '));
  }
  const title = `µs a decision, with ${CLIENTS.map((count) => count.toLocaleString('en')).join(' / ')} clients`;
  printTable(title, ['', 'consume', 'middleware', 'consume, Redis', 'middleware, Redis'], rows);
}
