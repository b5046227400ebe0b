import type { IncomingMessage } from 'node:http';
import type { Decision, Limiter } from 'express-weir';
import { addressOf } from './load';

export interface Feature {
  /** On top of a limit that nobody reaches. */
  options: object;
  /** The request headers of the nth client. */
  headers?(client: number): object;
  /** The path that every request asks for. */
  url?: string;
  /** It is made by `loginLimiter`. */
  isLogin?: boolean;
  /** It exists only in the middleware. */
  httpOnly?: boolean;
  /** It means nothing in memory. */
  redisOnly?: boolean;
  refuses?: boolean;
  /** It does nothing unless someone listens for this. */
  event?: 'threshold';
  /** The dashboard records its decisions. */
  isRecorded?: boolean;
  /** It counts in rate-limiter-flexible's Redis store. */
  isFlexible?: boolean;
  /** In place of `consume`. It then has no middleware. */
  call?(limiter: Limiter): (key: string) => Promise<Decision | boolean>;
  /** What the app does with each decision. */
  afterwards?(decision: Decision): unknown;
}

const ROOMY = { limit: 1e9, window: '1h' };
const RULES = [ROOMY, { limit: 1e9, calendar: 'day' }, { limit: 1e9, calendar: 'month', timeZone: 'Europe/Paris' }];
const ROUTES = (count: number): object =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`GET /things-${index}/:id`, ROOMY]));
const NAMED_RULES = RULES.map((rule, index) => ({ ...rule, name: `rule-${index}` }));
const MONTHLY = { limit: 1e9, calendar: 'month' };
const hex = (value: number): string => value.toString(16);
const many = (count: number): string[] =>
  Array.from({ length: count }, (_, index) => `0.${index >> 8}.${index & 255}.0/31`);

const fromUser = (client: number): object => ({ from: `User.${client}@example.com` });

function userOf(source: string | IncomingMessage | Request): string {
  if (typeof source === 'string') return source;
  return (source instanceof Request ? source.headers.get('from') : source.headers.from) as string;
}

/** One of a thousand days, by the user's last digits. */
function anchorOf(source: string | IncomingMessage | Request): number {
  return Date.UTC(2024, 0, 1) + Number(/\d{1,3}(?=@|$)/.exec(userOf(source))?.[0]) * 86_400_000;
}

export const FEATURES: Record<string, Feature> = {
  plain: { options: ROOMY },
  'sliding-window': { options: { ...ROOMY, algorithm: 'sliding-window' } },
  'sliding-log': { options: { ...ROOMY, algorithm: 'sliding-log' } },
  'token-bucket': { options: { limit: 1, window: '1h', burst: 1e9, algorithm: 'token-bucket' } },
  'X-Forwarded-For': {
    options: { ...ROOMY, key: 'x-forwarded-for' },
    headers: (client) => ({ 'x-forwarded-for': addressOf(client) }),
    httpOnly: true,
  },
  IPv6: {
    options: { ...ROOMY, trustProxy: 1 },
    headers: (client) => ({
      'x-forwarded-for': `2a02:${hex(client >> 12)}:${hex(client & 0xfff)}:17c2::${hex(client & 255)}`,
    }),
    httpOnly: true,
  },
  'hashed credential': {
    options: { ...ROOMY, key: 'auth' },
    headers: (client) => ({ authorization: `Bearer ${hex(client).padStart(48, 'k')}` }),
    httpOnly: true,
  },
  'array key': {
    options: { ...ROOMY, key: ['ip', ({ method }: { method: string }) => method] },
    httpOnly: true,
  },
  'draft-7': { options: { ...ROOMY, headers: 'draft-7' }, httpOnly: true },
  'draft-8': { options: { ...ROOMY, headers: 'draft-8' }, httpOnly: true },
  legacy: { options: { ...ROOMY, headers: 'legacy' }, httpOnly: true },
  methods: { options: { methods: { GET: ROOMY, POST: ROOMY } }, httpOnly: true },
  'allow and deny, 10,000 CIDRs': {
    options: { ...ROOMY, allow: ['0.255.0.0/16'], deny: many(10_000) },
    httpOnly: true,
  },
  "count: 'failed'": { options: { ...ROOMY, count: 'failed' }, httpOnly: true },
  resetOnSuccess: { options: { ...ROOMY, resetOnSuccess: true }, httpOnly: true },
  refusal: { options: { limit: 0 }, refuses: true },
  'limit function': { options: { window: '1h', limit: () => 1e9 } },
  calendar: { options: RULES[2] },
  'plans of three rules': { options: { plans: { free: RULES, pro: RULES }, plan: () => 'pro' } },
  ban: { options: { ...ROOMY, ban: { after: 3, for: '1m' } } },
  settle: { options: { ...ROOMY, cost: 9 }, afterwards: (decision) => decision.settle(4) },
  concurrency: { options: { concurrency: 1000 }, afterwards: (decision) => decision.release() },
  'maxDelay, no wait': { options: { ...ROOMY, maxDelay: 1 } },
  'shadow rule': { options: { rules: [ROOMY, { limit: 1, shadow: true }] } },
  'acquire, no wait': { options: ROOMY, call: (limiter) => (key) => limiter.acquire(key) },
  'wrap, no wait': { options: ROOMY, call: (limiter) => limiter.wrap((_key: string) => true, { key: (key) => key }) },
  'routes, 10': { options: { routes: ROUTES(10) }, url: '/things-7/42?page=2', httpOnly: true },
  'routes, 1,000': { options: { routes: ROUTES(1000) }, url: '/things-777/42?page=2', httpOnly: true },
  'rules function, three rules': { options: { rules: () => NAMED_RULES.map((rule) => ({ ...rule })) } },
  anchor: { options: { ...MONTHLY, anchor: '2024-01-31T09:30:00Z' } },
  'anchor function': { options: { ...MONTHLY, timeZone: 'Europe/Paris', anchor: anchorOf }, headers: fromUser },
  'kept usage': { options: { ...MONTHLY, soft: true } },
  'soft, over the limit': { options: { limit: 1, window: '1h', soft: true } },
  alerts: { options: { ...ROOMY, alerts: [0.8, 1] }, event: 'threshold' },
  'costs by rule, settled': {
    options: { rules: NAMED_RULES.slice(0, 2).map((rule) => ({ ...rule, cost: () => 9 })) },
    afterwards: (decision) => decision.settle({ 'rule-1': 4 }),
  },
  lockout: { options: { ...ROOMY, lockout: ['1m', '1h'] } },
  loginLimiter: {
    options: { ...ROOMY, perAddress: ROOMY, perName: ROOMY, username: userOf },
    headers: fromUser,
    isLogin: true,
    httpOnly: true,
  },
  'loginLimiter, told': {
    options: { ...ROOMY, perAddress: ROOMY, perName: ROOMY, username: userOf },
    headers: fromUser,
    isLogin: true,
    httpOnly: true,
    afterwards: (decision) => decision.succeed(),
  },
  dashboard: { options: ROOMY, isRecorded: true },
  'dashboard, over a soft quota': { options: { limit: 1, window: '1h', soft: true }, isRecorded: true },
  'dashboard, refusal': { options: { limit: 0 }, refuses: true, isRecorded: true },
  syncEvery: { options: { ...ROOMY, syncEvery: '100ms' }, redisOnly: true },
  flexibleStore: { options: ROOMY, redisOnly: true, isFlexible: true },
  prefetch: { options: { ...ROOMY, prefetch: true }, redisOnly: true },
};
