import { flexibleStore } from 'express-weir/flexible';
import { behavesAsAStore } from '../store/flexible/contract';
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
