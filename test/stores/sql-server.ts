import { execFileSync } from 'node:child_process';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort } from '../support/ports';
import { Daemon, ordinaryUser } from './daemon';

type Command = [program: string, args: string[]];

interface Database<Pool> {
  stopSignal: NodeJS.Signals;
  /** Fills an empty data folder. */
  install(folder: string): Command;
  serve(folder: string, port: number): Command;
  /** What it logs once it takes connections. */
  ready: RegExp;
  /** A pool as a user would make it. */
  openPool(port: number): Pool;
  endPool(pool: Pool): Promise<unknown>;
}

/** Runs a real server of our own, on a free loopback port, for the tests of one file. */
export function useSqlServer<Pool>({ stopSignal, install, serve, ready, openPool, endPool }: Database<Pool>) {
  const daemon = new Daemon(stopSignal);
  const pools: Pool[] = [];
  let port = 0;
  let folder = '';
  const start = () => daemon.start(...serve(folder, port), (log) => ready.test(log));

  beforeAll(async () => {
    const user = ordinaryUser();
    port = await freePort();
    folder = mkdtempSync(join(tmpdir(), 'weir-sql-'));
    chownSync(folder, user.uid ?? -1, user.gid ?? -1);
    execFileSync(...install(folder), { ...user, cwd: '/', stdio: 'pipe' });
    await start();
  });
  afterEach(() => Promise.all(pools.splice(0).map(endPool)));
  afterAll(async () => {
    await daemon.kill();
    if (folder) rmSync(folder, { recursive: true, force: true });
  });

  return {
    controls: { start, freeze: () => daemon.freeze(), thaw: () => daemon.thaw(), kill: () => daemon.kill() },
    pool() {
      const pool = openPool(port);
      pools.push(pool);
      return pool;
    },
  };
}
