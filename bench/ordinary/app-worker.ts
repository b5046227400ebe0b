import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import express, { type RequestHandler } from 'express';
import { type Contender, createContender, type Setup } from '../contenders';
import { expose } from '../remote';

/** For each way to Redis, the limiters that a request passes. */
let stacks: { contenders: Contender[]; middleware: RequestHandler }[];
let way = 0;
let times: number[] = [];

const pass: RequestHandler = (_req, _res, next) => next();

function inSeries(first: RequestHandler, second: RequestHandler): RequestHandler {
  return (req, res, next) => first(req, res, (error?: unknown) => (error ? next(error) : second(req, res, next)));
}

const methods = {
  /** Serves a small JSON route behind one proxy, and returns the port. */
  async start(ways: Setup[][]): Promise<number> {
    stacks = await Promise.all(
      ways.map(async (setups) => {
        const contenders = await Promise.all(setups.map(createContender));
        const handlers = contenders.map((contender) => contender.middleware());
        return { contenders, middleware: handlers.length > 0 ? handlers.reduce(inSeries) : pass };
      }),
    );
    const app = express().set('trust proxy', 1);
    app.use((req, res, next) => {
      const start = performance.now();
      stacks[way].middleware(req, res, (error?: unknown) => {
        times.push((performance.now() - start) * 1000);
        next(error);
      });
    });
    const server = app.get('/', (_req, res) => void res.json({ hello: 'world' })).listen(0, '127.0.0.1');
    await once(server, 'listening');
    return (server.address() as AddressInfo).port;
  },

  choose(index: number): void {
    way = index;
  },

  /** The CPU time so far, and each request's time in the limiter since the last call. All are in microseconds. */
  usage(): { cpu: number; times: number[] } {
    const { user, system } = process.cpuUsage();
    const usage = { cpu: user + system, times };
    times = [];
    return usage;
  },

  used: (address: string): Promise<number[]> => Promise.all(stacks[0].contenders.map(({ used }) => used(address))),
};

export type AppWorker = typeof methods;
expose(methods);
