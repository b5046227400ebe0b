import type { Request } from 'express';
import { loginLimiter, type RateLimiterOptions, rateLimiter } from 'express-weir';
import { contractOf } from './accounts';
import { promptOf } from './completions';

/** What every limiter needs, such as `redis`. */
type Shared = Pick<RateLimiterOptions, 'redis' | 'clock'>;

export function createLimits(shared: Shared) {
  return {
    // For the whole app, for one route, and by HTTP method.
    global: rateLimiter({ ...shared, name: 'global', limit: 600, window: '1m' }),
    home: rateLimiter({ ...shared, name: 'home', limit: 20, window: '1m' }),
    notes: rateLimiter({ ...shared, name: 'notes', methods: { GET: { limit: 100, window: '1m' }, POST: [10, 60] } }),

    login: loginLimiter({ ...shared, name: 'login', username: (req) => req.body?.username }),
    api: createApiLimit(shared),
  };
}

/** The whole policy of the paid API. A request that one rule refuses spends nothing in the others. */
export function createApiLimit(shared: Shared) {
  const byOrganisation = (req: Request): string => req.account.organisation;
  const api = rateLimiter({
    ...shared,
    name: 'api',
    key: (req) => req.account.id,
    rules: async (req) => {
      const { userPerMinute, organisationPerMinute, perMonth, startedAt, paysOverage } = await contractOf(req.account);
      return [
        { name: 'user', limit: userPerMinute, window: '1m', algorithm: 'token-bucket' },
        { name: 'organisation', key: byOrganisation, limit: organisationPerMinute, window: '1m' },
        {
          name: 'monthly',
          key: byOrganisation,
          limit: perMonth,
          calendar: 'month',
          anchor: startedAt,
          soft: paysOverage,
          alerts: [0.8],
        },
      ];
    },
    routes: {
      'GET /search': { cost: 5 },
      'GET /export': { concurrency: 2 },
      'POST /completions': [
        { name: 'completions', limit: 5, window: '1m' },
        { name: 'input', limit: 2000, window: '1m', cost: (req) => promptOf(req).tokens.length },
        // Reserves the most. The route settles what it really sent.
        { name: 'output', limit: 1000, window: '1m', cost: (req) => promptOf(req).maxTokens },
      ],
    },
  });
  api.limiter.on('threshold', ({ key, used, limit }) => console.log(`Notice to ${key}: ${used} of ${limit} used.`));
  return api;
}
