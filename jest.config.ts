import type { Config } from 'jest';

/** Each needs more than Redis, or takes long, and has its own folder and its own `npm run test:<name>`. */
const SUITES = ['chaos', 'stores', 'browser', 'gateway', 'traffic', 'package'];

const shared: Config = {
  testMatch: ['**/*.test.ts'],
  transform: { '\\.ts$': ['ts-jest', { diagnostics: false }] },
  moduleNameMapper: {
    '^express-weir$': '<rootDir>/src',
    '^express-weir/(.*)$': '<rootDir>/src/$1',
  },
  roots: ['<rootDir>/test'],
};

const config: Config = {
  testTimeout: 60_000,
  projects: [
    { ...shared, displayName: 'main', testPathIgnorePatterns: SUITES.map((suite) => `<rootDir>/test/${suite}/`) },
    ...SUITES.map((suite) => ({ ...shared, displayName: suite, testMatch: [`<rootDir>/test/${suite}/*.test.ts`] })),
  ],
};

export default config;
