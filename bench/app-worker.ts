import type { AddressInfo } from 'node:net';
import { APPS, type App, type AppSetup, type Framework } from './apps';
import { expose } from './remote';

let app: App;
let served = 0;

const methods = {
  /** Returns the port. */
  async start(framework: Framework, setup: AppSetup): Promise<number> {
    app = await APPS[framework](setup, () => {
      served++;
      return { hello: 'world' };
    });
    return (app.server.address() as AddressInfo).port;
  },

  usage(): { served: number; cpuMicroseconds: number } {
    const { user, system } = process.cpuUsage();
    return { served, cpuMicroseconds: user + system };
  },

  used: async (address: string): Promise<number> => (await app.used?.(address)) ?? 0,
};

export type AppWorker = typeof methods;
expose(methods);
