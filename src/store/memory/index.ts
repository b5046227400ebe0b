export * from './memory-control';
export * from './memory-store';
export type { Table } from './table';
