import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';

type Methods = Record<string, (...args: never[]) => unknown>;

/** A module of this folder in a process of its own, so that no contender warms or litters another's heap. */
export class Remote<M extends Methods> {
  private readonly child: ChildProcess;

  constructor(module: string) {
    const execArgv = [...process.execArgv, '--expose-gc', '--max-old-space-size=6000'];
    this.child = fork(join(__dirname, module), { execArgv, env: { ...process.env, NODE_ENV: 'production' } });
    this.child.on('exit', (code) => {
      if (code) throw new Error(`${module} failed.`);
    });
  }

  async call<Name extends keyof M>(name: Name, ...args: Parameters<M[Name]>): Promise<Awaited<ReturnType<M[Name]>>> {
    this.child.send({ name, args });
    const [{ result }] = await once(this.child, 'message');
    return result;
  }

  async stop(): Promise<void> {
    this.child.kill();
    await once(this.child, 'exit');
  }
}

/** The other side of a `Remote`. */
export function expose(methods: Methods): void {
  process.on('message', async ({ name, args }: { name: string; args: never[] }) => {
    process.send?.({ result: await methods[name](...args) });
  });
  process.on('disconnect', () => process.exit());
}
