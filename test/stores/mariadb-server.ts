import { execFileSync, spawnSync } from 'node:child_process';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createPool, type Pool } from 'mysql2';
import { freePort } from '../support/ports';
import { Daemon, ordinaryUser } from './daemon';

function serverProgram() {
  // Debian puts it in a folder that is only on root's PATH.
  const program = ['mariadbd', '/usr/sbin/mariadbd'].find((name) => !spawnSync(name, ['--version']).error);
  if (program) return program;
  throw new Error('These tests need MariaDB: `apt-get install mariadb-server` or `brew install mariadb`.');
}

/** A real server of our own, on a free loopback port. */
export class MariaDbServer {
  readonly daemon = new Daemon('SIGKILL');
  private program = '';
  private port = 0;
  private folder = '';
  private readonly pools: Pool[] = [];

  async create() {
    const user = ordinaryUser();
    this.program = serverProgram();
    this.port = await freePort();
    this.folder = mkdtempSync(join(tmpdir(), 'weir-mariadb-'));
    chownSync(this.folder, user.uid ?? -1, user.gid ?? -1);
    const args = [...this.commonArgs(), '--auth-root-authentication-method=normal', '--skip-test-db'];
    execFileSync('mariadb-install-db', args, { ...user, cwd: '/', stdio: 'pipe' });
    await this.start();
  }

  start() {
    const address = ['--bind-address=127.0.0.1', `--port=${this.port}`, `--socket=${join(this.folder, 'socket')}`];
    return this.daemon.start(this.program, [...this.commonArgs(), ...address], (log) =>
      /ready for connections/.test(log),
    );
  }

  /** A pool as a user would make it. */
  pool() {
    const pool = createPool({ host: '127.0.0.1', port: this.port, user: 'root' });
    this.pools.push(pool);
    return pool;
  }

  endPools() {
    return Promise.all(this.pools.splice(0).map((pool) => new Promise((resolve) => pool.end(resolve))));
  }

  async stop() {
    await this.daemon.kill();
    if (this.folder) rmSync(this.folder, { recursive: true, force: true });
  }

  private commonArgs() {
    return ['--no-defaults', `--datadir=${this.folder}`, '--innodb-log-file-size=8M'];
  }
}
