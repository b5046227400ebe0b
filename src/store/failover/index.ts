export * from './breaker';
export * from './failover-store';
export * from './health';
export * from './watchdog';
