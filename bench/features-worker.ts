import type { RequestHandler } from 'express';
import { createLimiter, type Decision, loginLimiter, rateLimiter } from 'express-weir';
import { adminRouter } from 'express-weir/admin';
import { flexibleStore } from 'express-weir/flexible';
import { Redis } from 'ioredis';
import { FEATURES } from './feature-list';
import { addressOf, caller, drive } from './load';
import { expose } from './remote';

const methods = {
  /** Microseconds a decision, over at least one visit from every client. */
  async time(name: string, redis: string | null, viaMiddleware: boolean, clients: number): Promise<number> {
    const {
      options,
      headers,
      afterwards,
      call,
      url,
      isLogin,
      isFlexible,
      isRecorded,
      refuses = false,
    } = FEATURES[name];
    const store =
      redis && isFlexible
        ? { store: flexibleStore('redis', { storeClient: new Redis(redis) }) }
        : { redis: redis ?? undefined };
    const settings = { ...options, ...store, timeout: '5s' };
    const addresses = Array.from({ length: clients }, (_, client) => addressOf(client));
    let ask: (client: number) => boolean | Decision | Promise<boolean | Decision>;
    if (viaMiddleware) {
      const middleware = isLogin ? loginLimiter(settings as never) : rateLimiter(settings);
      if (isRecorded) adminRouter({ limiters: [middleware], authorize: () => false });
      const withHandler: RequestHandler = (req, res, next) =>
        middleware(req, res, () => {
          afterwards?.(req.rateLimit);
          next();
        });
      const send = caller(afterwards ? withHandler : middleware, url);
      ask = (client) => send(addresses[client], headers?.(client));
    } else {
      const limiter = createLimiter(settings);
      if (isRecorded) adminRouter({ limiters: [limiter], authorize: () => false });
      const consumeAndGoOn = async (client: number): Promise<Decision> => {
        const decision = await limiter.consume(addresses[client]);
        await afterwards?.(decision);
        return decision;
      };
      const decide = call?.(limiter) ?? ((key: string) => limiter.consume(key));
      ask = afterwards ? consumeAndGoOn : (client) => decide(addresses[client]);
    }
    const admits = (answer: boolean | Decision): boolean =>
      typeof answer === 'boolean' ? answer : answer.allowed && !answer.degraded;
    const inFlight = redis ? 64 : 1;
    // One function for the warm-up and the run, or V8 would throw away what it had compiled.
    let visiting = 100;
    const visit = (index: number): ReturnType<typeof ask> => ask(index % visiting);
    const load = { inFlight, milliseconds: 500, atLeast: 0 };
    for (let round = 0; round < (redis ? 3 : 2); round++) await drive(load, visit, admits);
    visiting = clients;
    const { perSecond, asked, admitted } = await drive({ ...load, atLeast: clients }, visit, admits);
    // A few of a million addresses fall in the deny list.
    if (Math.abs(admitted - (refuses ? 0 : asked)) > asked / 10_000)
      throw new Error(`${name} admitted ${admitted} of ${asked}.`);
    return 1e6 / perSecond;
  },
};

export type FeaturesWorker = typeof methods;
expose(methods);
