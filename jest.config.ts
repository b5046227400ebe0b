import type { Config } from 'jest';

const config: Config = {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  transform: { '\\.ts$': ['ts-jest', { diagnostics: false }] },
  moduleNameMapper: {
    '^express-weir$': '<rootDir>/src',
    '^express-weir/(.*)$': '<rootDir>/src/$1',
  },
  testTimeout: 30_000,
};

export default config;
