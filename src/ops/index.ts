export { describeLimiter } from './describe';
export { recentChanges, topClients } from './history';
export { NotFound, nameMeant, Operator } from './operator';
export type { ChangeOptions } from './preview';
export { RedisHistory } from './redis-history';
export type * from './reports';
export { allUsage, highestUsage } from './usage';
export * from './wording';
