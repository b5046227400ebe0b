import { execFile, spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { RedisServer } from '../test/support/redis-server';
import { PEERS, type Setup } from './contenders';
import type { AppSetup, ExpressWorker } from './express-worker';
import { addressOf } from './load';
import { Remote } from './remote';
import { median, printTable, spread } from './report';

const ROUNDS = 9;
const CLIENTS = 10_000;

/** A wrk script that sends each request from the next client. */
function rotateClients(): string {
  const addresses = Array.from({ length: CLIENTS }, (_, index) => `"${addressOf(index)}"`);
  return `local requests, at = {}, 0
function init() for i, address in ipairs({${addresses}}) do requests[i] = wrk.format(nil, nil, {["X-Forwarded-For"] = address}) end end
function request() at = at % #requests + 1 return requests[at] end`;
}

async function redisCpuMicroseconds({ admin }: RedisServer): Promise<number> {
  const figures = (await admin.info('cpu')).matchAll(/used_cpu_(?:sys|user):([\d.]+)/g);
  return [...figures].reduce((sum, [, seconds]) => sum + Number(seconds) * 1e6, 0);
}

function nameOf(setup: AppSetup): string {
  return typeof setup === 'string' ? setup : `${setup.library}${setup.autoPipelining ? ', auto-pipelining' : ''}`;
}

/** The CPU time, of Node and Redis together, that each limiter adds to a request. */
export async function expressCost(server: RedisServer, peersServer: RedisServer): Promise<void> {
  if (spawnSync('wrk', ['--version']).error)
    throw new Error('This section needs wrk: `apt-get install wrk` or `brew install wrk`.');
  const inProcess = { limit: 1e9, windows: [3600] };
  const onRedis = { ...inProcess, redis: { port: peersServer.port } };
  const servers = [server, peersServer];
  await race('CPU for an Express request on Redis, under wrk', servers, [
    { ...inProcess, redis: { port: server.port }, library: 'express-weir' },
    ...PEERS.flatMap((library) => [false, true].map((autoPipelining) => ({ ...onRedis, library, autoPipelining }))),
  ]);
  await race('CPU for an Express request in the process, under wrk', servers, [
    { ...inProcess, library: 'express-weir' },
    ...PEERS.map((library) => ({ ...inProcess, library })),
  ]);
}

async function race(title: string, servers: RedisServer[], limiters: Setup[]): Promise<void> {
  const script = join(servers[0].folder, 'clients.lua');
  writeFileSync(script, rotateClients());
  const setups: AppSetup[] = ['no limiter', 'only steadying the request', ...limiters];
  const entrants = setups.map((setup) => ({
    setup,
    worker: new Remote<ExpressWorker>('express-worker.ts'),
    costs: [] as number[],
  }));
  const ports = await Promise.all(entrants.map(({ worker, setup }) => worker.call('start', setup)));

  for (let round = 0; round <= ROUNDS; round++) {
    for (const [index, { setup, worker, costs }] of entrants.entries()) {
      const server = servers.find(({ port }) => typeof setup !== 'string' && port === setup.redis?.port) ?? servers[0];
      await server.admin.flushall();
      const usedBefore = await worker.call('used', addressOf(100));
      const [before, redisBefore] = [await worker.call('usage'), await redisCpuMicroseconds(server)];
      const { stdout } = await promisify(execFile)('wrk', [
        '-t1',
        '-c64',
        round > 0 ? '-d2s' : '-d4s',
        '-s',
        script,
        `http://127.0.0.1:${ports[index]}/`,
      ]);
      const [after, redisAfter] = [await worker.call('usage'), await redisCpuMicroseconds(server)];
      const served = after.served - before.served;
      const counted = (await worker.call('used', addressOf(100))) - usedBefore;
      // hitlimit cannot look without counting.
      const lookCost = nameOf(setup).startsWith('hitlimit') ? 1 : 0;
      const hasCounted = typeof setup === 'string' || Math.abs(counted - lookCost - served / CLIENTS) < 1.1;
      if (/Non-2xx/.test(stdout) || !hasCounted) {
        throw new Error(`${nameOf(setup)} miscounted: ${counted} for one client, after\n${stdout}`);
      }
      // The first round only warms up.
      if (round > 0) costs.push((after.cpuMicroseconds - before.cpuMicroseconds + redisAfter - redisBefore) / served);
    }
  }
  await Promise.all(entrants.map(({ worker }) => worker.stop()));

  const added = entrants.map(({ costs }) => median(costs) - median(entrants[0].costs));
  const cheapestPeer = Math.min(
    ...added.filter((_, index) => PEERS.some((peer) => nameOf(setups[index]).startsWith(peer))),
  );
  const rows = entrants.map(({ setup, costs }, index) => [
    nameOf(setup),
    median(costs).toFixed(1),
    spread(costs),
    added[index].toFixed(1),
    (added[index] / cheapestPeer).toFixed(2),
  ]);
  printTable(title, ['', 'µs', 'spread', 'added µs', 'of cheapest peer'], rows);
}
