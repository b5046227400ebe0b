import { flexibleStore } from 'express-weir/flexible';
import { behavesAsAStore, useStore } from '../store/flexible/contract';
import { admitted } from '../support/stores';
import { MariaDbServer } from './mariadb-server';
import { managesItsTable } from './table-contract';

const server = new MariaDbServer();
beforeAll(() => server.create());
afterEach(() => server.endPools());
afterAll(() => server.stop());

const store = (options = {}) => flexibleStore('mysql', { storeClient: server.pool(), ...options });

describe('on MariaDB', () => {
  behavesAsAStore({
    store,
    freeze: () => server.daemon.freeze(),
    thaw: () => server.daemon.thaw(),
    kill: () => server.daemon.kill(),
    start: () => server.start(),
  });
});

describe('its table', () => {
  const drop = (table) => server.pool().promise().query(`DROP TABLE rtlmtrflx.${table}`);
  managesItsTable(store, drop, /missing.* doesn.*t exist/);
});

describe('a pool from mysql2/promise', () => {
  const kit = useStore(store);

  test.each([undefined, 'pool'])('counts, with the storeType %s', async (storeType) => {
    const limiter = kit.limiter({ limit: 3, store: store({ storeClient: server.pool().promise(), storeType }) });
    expect(await admitted(limiter, 'a', 5)).toBe(3);
    expect(kit.warnings).toEqual([]);
  });
});
