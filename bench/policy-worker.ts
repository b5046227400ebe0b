import { createLimiter, type RateLimiterOptions, rateLimiter } from 'express-weir';
import { addressOf, caller } from './load';
import { expose } from './remote';

const [ROUTES, CLIENTS, REQUESTS] = [500, 1000, 50_000];
const limit = 1e9;
const START = Date.UTC(2025, 0, 31);

const SHAPES = ['GET /v1/_', 'GET /v1/_/:id', 'GET /v1/_/:id/items/:item', '/v1/_/:id/files/*', 'POST /v1/_'];
const patterns = Array.from({ length: ROUTES }, (_, index) =>
  SHAPES[index % SHAPES.length].replace('_', `things${Math.floor(index / SHAPES.length)}`),
);
const targets = patterns.map((pattern) => {
  const [path, method = 'GET'] = pattern.split(' ').reverse();
  return { method, path: path.replace(':item', '7').replace('*', 'a/b.txt').split(':id') };
});

const routesOf = <Entry>(entry: Entry): Record<string, Entry> =>
  Object.fromEntries(patterns.map((pattern) => [pattern, entry]));

const threeRules = (perMonth: number, anchor: Date) =>
  [
    { name: 'burst', limit, window: '1m', algorithm: 'token-bucket' },
    { name: 'hourly', limit, window: '1h' },
    { name: 'monthly', limit: perMonth, calendar: 'month', anchor, soft: true, alerts: [0.8, 1] },
  ] as const;

const CASES = {
  oneRule: { limit },
  twoRules: { rules: [{ limit }, { limit, window: '1h' }] },
  threeRules: { rules: threeRules(limit, new Date(START)) },
  routeCosts: { limit, routes: routesOf({ cost: 1 }) },
  routeRules: { limit, routes: routesOf({ limit, window: '1h' }) },
  freshRules: { rules: () => threeRules(limit, new Date(START)) },
  contracts: {
    rules: async () => threeRules(limit + (sent % CLIENTS), new Date(START + (sent % CLIENTS) * 98_765_000)),
  },
} satisfies Record<string, RateLimiterOptions>;

let sent = 0;

function heldMegabytes(): number {
  (gc as NodeJS.GCFunction)();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return (heapUsed + arrayBuffers) / 2 ** 20;
}

const methods = {
  /** Microseconds of CPU for a request, in the best of three runs. No two requests have the same `:id`. */
  async time(name: keyof typeof CASES): Promise<number> {
    const middleware = rateLimiter(CASES[name] as RateLimiterOptions);
    const send = caller((req, res, next) => {
      const { method, path } = targets[sent % ROUTES];
      req.method = method;
      req.url = path.join(`${sent}`);
      return middleware(req, res, next);
    });
    const addresses = Array.from({ length: CLIENTS }, (_, client) => addressOf(client));
    const runs: number[] = [];
    while (runs.length < 3) {
      const before = process.cpuUsage();
      for (const end = sent + REQUESTS; sent < end; sent++) {
        if (!(await send(addresses[sent % CLIENTS]))) throw new Error(`${name} refused a request.`);
      }
      const { user, system } = process.cpuUsage(before);
      runs.push((user + system) / REQUESTS);
    }
    return Math.min(...runs);
  },

  /** The megabytes that a limiter holds at each of `marks`, when `field` is new in every result of its function. */
  async grow(field: 'limit' | 'anchor' | 'window' | 'name', marks: number[]): Promise<number[]> {
    const ruleAt = {
      limit: () => ({ name: 'rule', limit: limit + sent }),
      anchor: () => ({ name: 'rule', limit, calendar: 'month' as const, anchor: START + sent * 1000 }),
      window: () => ({ name: 'rule', limit, window: `${3600 + sent}s` }),
      name: () => ({ name: `rule-${sent}`, limit, window: '1h' }),
    }[field];
    const before = heldMegabytes();
    // A new name or window is a new count, and counts are bounded by `maxKeys`.
    const limiter = createLimiter({ rules: () => [ruleAt()], maxKeys: 50_000 });
    const sizes: number[] = [];
    for (const mark of marks) {
      for (; sent < mark; sent++) await limiter.consume('client');
      sizes.push(heldMegabytes() - before);
    }
    await limiter.close();
    return sizes;
  },
};

export type PolicyWorker = typeof methods;
expose(methods);
