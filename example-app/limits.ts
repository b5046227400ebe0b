import type { Request } from 'express';
import { type RateLimiterOptions, type Rule, rateLimiter } from 'express-weir';

const tier = (burst: number, daily: number, monthly: number): Rule[] => [
  { name: 'burst', limit: burst, window: '10s', algorithm: 'token-bucket' },
  { name: 'daily', limit: daily, calendar: 'day' },
  { name: 'monthly', limit: monthly, calendar: 'month' },
];

const byAccount = (req: Request): string => req.account.id;
const byUsername = (req: Request): string => String(req.body?.username).trim().toLowerCase();

/** Every limit of the API. `shared` holds what they all need, such as `redis`. */
export function createLimits(shared: Pick<RateLimiterOptions, 'redis' | 'clock'>) {
  return {
    global: rateLimiter({ ...shared, name: 'global', limit: 600, window: '1m' }),
    home: rateLimiter({ ...shared, name: 'home', limit: 20, window: '1m' }),
    notes: rateLimiter({ ...shared, name: 'notes', methods: { GET: { limit: 100, window: '1m' }, POST: [10, 60] } }),

    plans: rateLimiter({
      ...shared,
      name: 'plans',
      key: byAccount,
      plan: (req) => req.account.plan,
      plans: { free: tier(10, 100, 1000), pro: tier(100, 10_000, 200_000), enterprise: tier(1000, 1e6, 2e7) },
      // On trial: it shows in metrics and on the dashboard, and refuses nobody.
      rules: [{ name: 'hourly-trial', limit: 5, window: '1h', shadow: true }],
    }),

    login: rateLimiter({
      ...shared,
      name: 'login',
      rules: [
        { name: 'user', limit: 3, window: '15m', key: byUsername },
        { name: 'address', limit: 20, window: '15m' },
      ],
      count: 'failed',
      resetOnSuccess: true,
      ban: { after: 3, for: ['30m', '2h', '1d'] },
    }),

    // Reserves `maxTokens`. The route settles what it really used.
    tokens: rateLimiter({ ...shared, name: 'tokens', key: byAccount, limit: 1000, cost: (req) => req.body.maxTokens }),
    exports: rateLimiter({ ...shared, name: 'exports', key: byAccount, concurrency: 2 }),
  };
}
