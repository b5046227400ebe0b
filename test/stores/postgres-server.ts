import { execFileSync } from 'node:child_process';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { Pool } from 'pg';
import { freePort } from '../support/ports';
import { Daemon, ordinaryUser } from './daemon';

const DEBIAN_HOME = '/usr/lib/postgresql';

function programFolder() {
  const versions = existsSync(DEBIAN_HOME) ? readdirSync(DEBIAN_HOME) : [];
  const folders = [
    ...versions.map((version) => join(DEBIAN_HOME, version, 'bin')),
    ...`${process.env.PATH}`.split(delimiter),
  ];
  const folder = folders.find((candidate) => existsSync(join(candidate, 'initdb')));
  if (folder) return folder;
  throw new Error('These tests need PostgreSQL: `apt-get install postgresql` or `brew install postgresql`.');
}

/** A real server of our own, on a free loopback port. */
export class PostgresServer {
  // An immediate shutdown. SIGKILL would leave its children and its shared memory behind.
  readonly daemon = new Daemon('SIGQUIT');
  private port = 0;
  private folder = '';
  private readonly pools: Pool[] = [];

  async create() {
    const initdb = join(programFolder(), 'initdb');
    const user = ordinaryUser();
    this.port = await freePort();
    this.folder = mkdtempSync(join(tmpdir(), 'weir-postgres-'));
    chownSync(this.folder, user.uid ?? -1, user.gid ?? -1);
    const args = ['-D', this.folder, '-U', 'weir', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
    execFileSync(initdb, args, { ...user, cwd: '/' });
    await this.start();
  }

  start() {
    const args = ['-D', this.folder, '-h', '127.0.0.1', '-p', `${this.port}`, '-k', '', '-F'];
    return this.daemon.start(join(programFolder(), 'postgres'), args, (log) => /ready to accept connections/.test(log));
  }

  /** A pool as a user would make it. */
  pool() {
    const pool = new Pool({ host: '127.0.0.1', port: this.port, user: 'weir', database: 'postgres' });
    pool.on('error', () => {});
    this.pools.push(pool);
    return pool;
  }

  endPools() {
    return Promise.all(this.pools.splice(0).map((pool) => pool.end()));
  }

  async stop() {
    await this.daemon.kill();
    if (this.folder) rmSync(this.folder, { recursive: true, force: true });
  }
}
