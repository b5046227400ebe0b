export { describeLimiter } from './describe';
export { FleetHistory } from './fleet-history';
export { recentChanges, topClients } from './ledger';
export { NotFound, nameMeant, Operator, type Order } from './operator';
export { Published } from './published';
export type * from './reports';
export { span } from './span';
export { allUsage, highestUsage } from './usage';
export { causeText, standingText } from './wording';
