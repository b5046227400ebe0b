import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { until } from '../support/until';

/** Neither server will run as root. */
export function ordinaryUser(): { uid?: number; gid?: number } {
  if (process.getuid?.() !== 0) return {};
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  return { uid: id('-u'), gid: id('-g') };
}

/** A server process of our own. */
export class Daemon {
  private child: ChildProcess | undefined;
  private frozen: number[] = [];
  private readonly endOnExit = () => {
    this.thaw();
    this.child?.kill(this.stopSignal);
  };

  constructor(private readonly stopSignal: NodeJS.Signals) {}

  /** Resolves when `isReady` does, and rejects with the server's output if it exits first. */
  async start(program: string, args: string[], isReady: (log: string) => unknown) {
    const child = spawn(program, args, { ...ordinaryUser(), cwd: '/', env: { ...process.env, LC_ALL: 'C' } });
    this.child = child;
    process.once('exit', this.endOnExit);
    let log = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (chunk) => {
        log = (log + chunk).slice(-4000);
      });
    }
    await until(() => {
      if (child.exitCode !== null) throw new Error(`${program} did not start:\n${log}`);
      return isReady(log);
    }, 30_000);
  }

  /** With its children, since PostgreSQL serves each connection from one. */
  freeze() {
    const pid = this.child?.pid as number;
    process.kill(pid, 'SIGSTOP');
    const processes = execFileSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' }).trim().split('\n');
    const children = processes
      .map((line) => line.trim().split(/\s+/).map(Number))
      .filter(([, parent]) => parent === pid);
    this.frozen = [...children.map(([child]) => child), pid];
    for (const id of this.frozen) process.kill(id, 'SIGSTOP');
  }

  thaw() {
    for (const id of this.frozen.splice(0)) process.kill(id, 'SIGCONT');
  }

  async kill() {
    const { child } = this;
    process.off('exit', this.endOnExit);
    if (!child || child.exitCode !== null || child.signalCode !== null) return;
    this.endOnExit();
    await once(child, 'exit');
  }
}
