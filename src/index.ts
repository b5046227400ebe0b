export type { AlgorithmName } from './algorithms';
export { type ErrorCode, WeirError } from './base/errors';
export type { RateLimiterMiddleware, RateLimiterOptions, Rule } from './http/options';
export { rateLimiter } from './http/rate-limiter';
export { RateLimitExceeded } from './limiter/acquire';
export { createLimiter } from './limiter/create-limiter';
export type { Decision, Limiter, LimiterEvents } from './limiter/types';
export type { LimiterOptions } from './policy/options';
