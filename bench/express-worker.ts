import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import express from 'express';
import { type Contender, createContender, type Setup } from './contenders';
import { expose } from './remote';

let contender: Contender | undefined;
let served = 0;

const methods = {
  /** Serves a small JSON route behind one proxy, with the limiter if there is one, and returns the port. */
  async start(setup: Setup | null): Promise<number> {
    const app = express().set('trust proxy', 1);
    contender = setup ? await createContender(setup) : undefined;
    if (contender) app.use(contender.middleware());
    app.get('/', (_req, res) => {
      served++;
      res.json({ hello: 'world' });
    });
    const server = app.listen(0, '127.0.0.1');
    await once(server, 'listening');
    return (server.address() as AddressInfo).port;
  },

  usage(): { served: number; cpuMicroseconds: number } {
    const { user, system } = process.cpuUsage();
    return { served, cpuMicroseconds: user + system };
  },

  used: (key: string): Promise<number> | undefined => contender?.used(key),
};

export type ExpressWorker = typeof methods;
expose(methods);
