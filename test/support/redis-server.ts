import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { freePort } from './ports';

let program = process.env.REDIS_SERVER;

/** The program that `REDIS_SERVER` names, or else the one on PATH. */
export function serverProgram() {
  program ||= ['redis-server', 'valkey-server'].find((name) => !spawnSync(name, ['--version']).error);
  if (program) return program;
  throw new Error(
    'These tests need redis-server or valkey-server on PATH. Run scripts/test, which installs one, or install it ' +
      'yourself: `apt-get install redis-server` or `brew install redis`.',
  );
}

const running = new Set<ChildProcess>();
process.once('exit', () => {
  for (const child of running) child.kill('SIGKILL');
});

/** A real server of our own, on a free loopback port. */
export class RedisServer {
  port = 0;
  private madeFolder: string | undefined;
  private process: ChildProcess | undefined;
  private readonly clients: Redis[] = [];
  private adminClient: Redis | undefined;

  /** `args` go on the command line after `config`, which a Sentinel needs as a file. */
  constructor(
    private readonly args: string[] = [],
    private readonly config = '',
    private readonly program?: string,
  ) {}

  /** `args` may be a function, for those that hold a port of their own. */
  static async start(args: string[] | (() => Promise<string[]>) = [], config = '') {
    // Another process can take a port between our finding it and the server's binding it.
    for (let attempt = 1; ; attempt++) {
      const server = new RedisServer(Array.isArray(args) ? args : await args(), config);
      try {
        return await server.start();
      } catch (error) {
        await server.stop();
        if (attempt === 3) throw error;
      }
    }
  }

  /** Made on first use, so that a skipped test leaves none behind. */
  get folder() {
    this.madeFolder ??= mkdtempSync(join(tmpdir(), 'weir-redis-'));
    return this.madeFolder;
  }

  get url() {
    return `redis://127.0.0.1:${this.port}`;
  }

  get pid() {
    return this.process?.pid as number;
  }

  /** A client for the test's own look at the server. */
  get admin() {
    this.adminClient ??= this.client({ retryStrategy: () => 20, maxRetriesPerRequest: null });
    return this.adminClient;
  }

  /** A client as a user would make it. It is closed with the server. */
  client(options = {}, Client = Redis) {
    const client = new Client(this.port, '127.0.0.1', options);
    client.on('error', () => {});
    this.clients.push(client);
    return client;
  }

  /** Starts it, or after `kill` starts it again on the same port and folder. */
  async start() {
    this.port ||= await freePort();
    const configFile = join(this.folder, 'redis.conf');
    writeFileSync(configFile, this.config);
    const defaults = ['--port', `${this.port}`, '--bind', '127.0.0.1', '--dir', this.folder];
    const noSnapshots = this.args.includes('--sentinel') ? [] : ['--save', ''];
    const child = spawn(this.program ?? serverProgram(), [configFile, ...defaults, ...noSnapshots, ...this.args]);
    this.process = child;
    running.add(child);
    child.once('exit', () => running.delete(child));
    await new Promise<void>((resolve, reject) => {
      let log = '';
      const read = (chunk) => {
        log = (log + chunk).slice(-4000);
        if (/ready to accept connections|Sentinel ID is/i.test(log)) resolve();
      };
      child.stdout.on('data', read);
      child.stderr.on('data', read);
      child.once('error', reject);
      child.once('exit', () => reject(new Error(`The server did not start:\n${log}`)));
    });
    return this;
  }

  freeze() {
    this.process?.kill('SIGSTOP');
  }

  thaw() {
    this.process?.kill('SIGCONT');
  }

  async kill() {
    const child = this.process;
    if (!child?.pid || child.exitCode !== null || child.signalCode !== null) return;
    child.kill('SIGKILL');
    await once(child, 'exit');
  }

  async stop() {
    for (const client of this.clients) client.disconnect();
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** How many script calls the server has run. */
  async scriptCalls() {
    const stats = await this.admin.info('commandstats');
    const calls = stats.matchAll(/cmdstat_eval(?:sha)?:calls=(\d+).*failed_calls=(\d+)/g);
    return [...calls].reduce((sum, [, made, failed]) => sum + Number(made) - Number(failed), 0);
  }
}
