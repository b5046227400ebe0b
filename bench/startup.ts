import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { RedisServer } from '../test/support/redis-server';
import { PEERS } from './contenders';
import { median, printTable, spread } from './report';

const ROUNDS = Number(process.env.ROUNDS ?? 9);

/** What a cold start pays, in a new process each time. Redis already has each library's script. */
export async function startup(server: RedisServer, peersServer: RedisServer): Promise<void> {
  const entrants = ['express-weir', ...PEERS].map((library) => ({ library, times: [] as number[] }));
  for (let round = 0; round <= ROUNDS; round++) {
    for (const { library, times } of entrants) {
      const { url } = library === 'express-weir' ? server : peersServer;
      const args = [join(__dirname, 'first-decision.cjs'), library, url];
      const { stdout } = await promisify(execFile)(process.execPath, args, { env: { NODE_ENV: 'production' } });
      if (round > 0) times.push(Number(stdout));
    }
  }
  const fastestPeer = Math.min(...entrants.slice(1).map(({ times }) => median(times)));
  const rows = entrants.map(({ library, times }) => [
    library,
    median(times).toFixed(1),
    spread(times),
    `${(fastestPeer / median(times)).toFixed(2)}×`,
  ]);
  printTable('From import to the first decision on Redis', ['', 'ms', 'spread', "fastest peer's ÷ this"], rows);
}
