export {
  clientRulesOf,
  listBans,
  listOverrides,
  loadReturnedRules,
  override,
  ownRuleFor,
  peekUnder,
  type RuleState,
  type RuleUsage,
  readBans,
  readState,
  ruleStateOf,
  rulesByCounter,
  takesStoredKeys,
} from './admin';
export { partsOf, StoredKey } from './clients';
export type { Asking, Attempt, Clients, Feature, Inspection, LimiterCore, NameInUse } from './core';
export { createLimiter, keyLimiter, MADE_IN_HANDLER } from './create-limiter';
export { InternalDecision, type Lease } from './decision';
export { featuresOf } from './features/list';
export { countsAddresses, isNotedAsOwn, notedLink } from './features/noted-links';
export { noteStoreOf } from './features/notes';
export { withOverrides } from './features/operator-changes';
export { InternalLimiter, type LimiterParts } from './limiter';
export { RateLimitExceeded } from './rate-limit-exceeded';
export { measuresCost } from './reservation';
export { isRepeat, lessWhatIsPaid, twinsOf } from './shared-counts';
export type * from './types';
export { isOfRule, usagePages, whyNothingIsKept } from './usage/pages';
