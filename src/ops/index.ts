export { describeLimiter } from './describe';
export { FleetHistory } from './fleet-history';
export { topClients } from './ledger';
export { NotFound, nameMeant, Operator } from './operator';
export { Published } from './published';
export type * from './reports';
export { highestUsage, type Usage } from './usage';
