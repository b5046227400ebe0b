import type { RedisServer } from '../test/support/redis-server';
import { FEATURES } from './feature-list';
import type { FeaturesWorker } from './features-worker';
import type { INTERFACES } from './interfaces';
import { Remote } from './remote';
import { isPicked, printTable } from './report';

const CLIENTS = (process.env.CLIENTS ?? '100,1000000').split(',').map(Number);
const VIA = (process.env.VIA ?? 'consume,Express,Fastify,fetch').split(',') as (keyof typeof INTERFACES)[];

/** Each feature, through each interface, on each store, with few clients and with many. */
export async function features(server: RedisServer): Promise<void> {
  const rows: string[][] = [];
  for (const [name, { httpOnly, redisOnly, call }] of Object.entries(FEATURES)) {
    if (!isPicked(name)) continue;
    const row = [name];
    for (const redis of [null, server.url]) {
      for (const via of VIA) {
        const figures: string[] = [];
        for (const clients of (via === 'consume' ? httpOnly : call) || (redisOnly && !redis) ? [] : CLIENTS) {
          await server.admin.flushall();
          const worker = new Remote<FeaturesWorker>('features-worker.ts');
          figures.push((await worker.call('time', name, redis, via, clients)).toFixed(2));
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
  printTable(title, ['', ...VIA, ...VIA.map((via) => `${via}, Redis`)], rows);
}
