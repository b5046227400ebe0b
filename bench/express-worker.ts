import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import express, { type RequestHandler } from 'express';
import { steadyShape } from '../src/http/request-shape';
import { type Contender, createContender, type Setup } from './contenders';
import { expose } from './remote';

/** The second is a control, which shows how much of our figure comes from making Express itself faster. */
export type AppSetup = 'no limiter' | 'only steadying the request' | Setup;

let contender: Contender | undefined;
let served = 0;

const steady: RequestHandler = (req, _res, next) => {
  steadyShape(req);
  next();
};

const methods = {
  /** Serves a small JSON route behind one proxy, with the limiter if there is one, and returns the port. */
  async start(setup: AppSetup): Promise<number> {
    const app = express().set('trust proxy', 1);
    contender = typeof setup === 'string' ? undefined : await createContender(setup);
    if (contender) app.use(contender.middleware());
    if (setup === 'only steadying the request') app.use(steady);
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

  used: async (key: string): Promise<number> => (await contender?.used(key)) ?? 0,
};

export type ExpressWorker = typeof methods;
expose(methods);
