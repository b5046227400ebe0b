// A network with a long round trip: a proxy that holds what each client sends for a while.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { Worker } from 'node:worker_threads';
import { expose } from '../remote';

// Node's timers are a millisecond coarse. A thread that sleeps until each moment that it is sent is far finer.
const ALARM = `
  const { parentPort } = require('node:worker_threads');
  const nothing = new Int32Array(new SharedArrayBuffer(4));
  parentPort.on('message', (due) => {
    Atomics.wait(nothing, 0, 0, Number(due - process.hrtime.bigint()) / 1e6);
    parentPort.postMessage(null);
  });`;

const held: (() => void)[] = [];
const alarm = new Worker(ALARM, { eval: true, execArgv: [] }).on('message', () => held.shift()?.());
let holdNanoseconds = 0n;

const methods = {
  /** Returns a port that leads to `port`. */
  async open(port: number): Promise<number> {
    const listener = createServer({ noDelay: true }, (near) => {
      const far = connect({ port, host: '127.0.0.1', noDelay: true });
      near.on('data', (chunk) => {
        held.push(() => far.write(chunk));
        alarm.postMessage(process.hrtime.bigint() + holdNanoseconds);
      });
      far.pipe(near).on('error', () => far.destroy());
    });
    await once(listener.listen(0, '127.0.0.1'), 'listening');
    return (listener.address() as AddressInfo).port;
  },

  hold(milliseconds: number): void {
    holdNanoseconds = BigInt(Math.round(milliseconds * 1e6));
  },
};

export type DelayWorker = typeof methods;
expose(methods);
