export * from './express';
export * from './node';
