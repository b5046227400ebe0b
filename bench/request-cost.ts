import { execFile, spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { RedisServer } from '../test/support/redis-server';
import type { AppWorker } from './app-worker';
import type { AppSetup, Framework } from './apps';
import { PEERS, REDIS_PEERS, type Setup } from './contenders';
import { addressOf } from './load';
import { cpuMicroseconds } from './redis-usage';
import { Remote } from './remote';
import { isPicked, median, printTable, spread } from './report';

const CLIENTS = 10_000;

/** A wrk script that sends each request from the next client. */
function rotateClients(): string {
  const addresses = Array.from({ length: CLIENTS }, (_, index) => `"${addressOf(index)}"`);
  return `local requests, at = {}, 0
function init() for i, address in ipairs({${addresses}}) do requests[i] = wrk.format(nil, nil, {["X-Forwarded-For"] = address}) end end
function request() at = at % #requests + 1 return requests[at] end`;
}

const IN_PROCESS = { limit: 1e9, windows: [3600] };

interface Race {
  title: string;
  framework: Framework;
  servers: RedisServer[];
  limiters: AppSetup[];
  rounds: number;
  seconds: number;
}

function nameOf(setup: AppSetup): string {
  if (typeof setup === 'string') return setup;
  return `${setup.library}${setup.redis ? '' : ', in memory'}${setup.autoPipelining ? ', auto-pipelining' : ''}`;
}

function onRedis({ port }: RedisServer, library: Setup['library']): Setup[] {
  const choices = library === 'express-weir' ? [false] : [false, true];
  return choices.map((autoPipelining) => ({ ...IN_PROCESS, redis: { port }, library, autoPipelining }));
}

function inMemory(library: Setup['library']): Setup {
  return { ...IN_PROCESS, library };
}

/** The CPU time, of Node and Redis together, that each limiter adds to a request. */
export async function expressCost(ours: RedisServer, theirs: RedisServer): Promise<void> {
  const common = { framework: 'express', servers: [ours, theirs], rounds: 9, seconds: 2 } as const;
  const control = 'only steadying the request';
  await race({
    ...common,
    title: 'CPU for an Express request on Redis, under wrk',
    limiters: [control, ...onRedis(ours, 'express-weir'), ...REDIS_PEERS.flatMap((peer) => onRedis(theirs, peer))],
  });
  await race({
    ...common,
    title: 'CPU for an Express request in memory, under wrk',
    limiters: [control, inMemory('express-weir'), ...PEERS.map(inMemory)],
  });
}

/** The same for Fastify, and for the fetch adapter in Hono. */
export async function adapterCost(ours: RedisServer, theirs: RedisServer): Promise<void> {
  const common = { servers: [ours, theirs], rounds: 5, seconds: 1 };
  const weir = [...onRedis(ours, 'express-weir'), inMemory('express-weir')];
  const peer = [...onRedis(theirs, '@fastify/rate-limit'), inMemory('@fastify/rate-limit')];
  await race({
    ...common,
    title: 'CPU for a Fastify request, under wrk',
    framework: 'fastify',
    limiters: [...weir, ...peer],
  });
  await race({ ...common, title: 'CPU for a Hono request, under wrk', framework: 'hono', limiters: weir });
}

async function race({ title, framework, servers, limiters, rounds, seconds }: Race): Promise<void> {
  if (spawnSync('wrk', ['--version']).error)
    throw new Error('This section needs wrk: `apt-get install wrk` or `brew install wrk`.');
  const script = join(servers[0].folder, 'clients.lua');
  writeFileSync(script, rotateClients());
  const setups: AppSetup[] = ['no limiter', ...limiters.filter((setup) => isPicked(nameOf(setup)))];
  const entrants = setups.map((setup) => ({
    setup,
    worker: new Remote<AppWorker>('app-worker.ts'),
    costs: [] as number[],
  }));
  const ports = await Promise.all(entrants.map(({ worker, setup }) => worker.call('start', framework, setup)));

  for (let round = 0; round <= Number(process.env.ROUNDS ?? rounds); round++) {
    for (const [index, { setup, worker, costs }] of entrants.entries()) {
      const server = servers.find(({ port }) => typeof setup !== 'string' && port === setup.redis?.port) ?? servers[0];
      await server.admin.flushall();
      const usedBefore = await worker.call('used', addressOf(100));
      const [before, redisBefore] = [await worker.call('usage'), await cpuMicroseconds(server)];
      const { stdout } = await promisify(execFile)('wrk', [
        '-t1',
        '-c64',
        `-d${round > 0 ? seconds : 2 * seconds}s`,
        '-s',
        script,
        `http://127.0.0.1:${ports[index]}/`,
      ]);
      const [after, redisAfter] = [await worker.call('usage'), await cpuMicroseconds(server)];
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
  const ofCheapestPeer = (setup: AppSetup, cost: number): string => {
    if (typeof setup === 'string') return '';
    const isPeer = (other: AppSetup): boolean =>
      typeof other !== 'string' && other.library !== 'express-weir' && !other.redis === !setup.redis;
    const peers = added.filter((_, index) => isPeer(setups[index]));
    return peers.length > 0 ? (cost / Math.min(...peers)).toFixed(2) : '';
  };
  const rows = entrants.map(({ setup, costs }, index) => [
    nameOf(setup),
    median(costs).toFixed(1),
    spread(costs),
    added[index].toFixed(1),
    ofCheapestPeer(setup, added[index]),
  ]);
  printTable(title, ['', 'µs', 'spread', 'added µs', 'of cheapest peer'], rows);
}
