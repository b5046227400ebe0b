import { adminRouter } from 'express-weir/admin';
import { flexibleStore } from 'express-weir/flexible';
import { Redis } from 'ioredis';
import { FEATURES } from './feature-list';
import { INTERFACES } from './interfaces';
import { addressOf, drive } from './load';
import { expose } from './remote';

const methods = {
  /** Microseconds a decision, over at least one visit from every client. */
  async time(name: string, redis: string | null, via: keyof typeof INTERFACES, clients: number): Promise<number> {
    const feature = FEATURES[name];
    const store =
      redis && feature.isFlexible
        ? { store: flexibleStore('redis', { storeClient: new Redis(redis) }) }
        : { redis: redis ?? (false as const) };
    const { limiter, ask } = INTERFACES[via](feature, { ...feature.options, ...store, timeout: '5s' });
    if (feature.event) limiter.on(feature.event, () => {});
    if (feature.isRecorded) adminRouter({ limiters: [limiter as never], authorize: () => false });

    const addresses = Array.from({ length: clients }, (_, client) => addressOf(client));
    // One function for the warm-up and the run, or V8 would throw away what it had compiled.
    let visiting = 100;
    const visit = (index: number): ReturnType<typeof ask> => ask(addresses[index % visiting], index % visiting);
    const load = { inFlight: redis ? 64 : 1, milliseconds: 500, atLeast: 0 };
    for (let round = 0; round < (redis ? 3 : 2); round++) await drive(load, visit, Boolean);
    visiting = clients;
    const { perSecond, asked, admitted } = await drive({ ...load, atLeast: clients }, visit, Boolean);
    // A few of a million addresses fall in the deny list.
    if (Math.abs(admitted - (feature.refuses ? 0 : asked)) > asked / 10_000)
      throw new Error(`${name} admitted ${admitted} of ${asked}.`);
    return 1e6 / perSecond;
  },
};

export type FeaturesWorker = typeof methods;
expose(methods);
