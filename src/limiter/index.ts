export { RateLimitExceeded } from './acquire';
export { partsOf, StoredKey } from './clients';
export { createLimiter, keyLimiter, MADE_IN_HANDLER } from './create-limiter';
export { InternalDecision, type Issuer } from './decision';
export { InternalLimiter } from './limiter';
export { withOverrides } from './overrides';
export type { Clients, Inspection } from './parts';
export type * from './types';
export type { Attempt } from './waiting-room';
