export { describeLimiter } from './describe';
export { FleetHistory } from './fleet-history';
export { recentChanges, topClients } from './ledger';
export { NotFound, nameMeant, Operator } from './operator';
export type { Order } from './preview';
export type * from './reports';
export { allUsage, highestUsage } from './usage';
export * from './wording';
