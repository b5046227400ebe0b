import { flexibleStore } from 'express-weir/flexible';
import { behavesAsAStore } from '../store/flexible/contract';
import { PostgresServer } from './postgres-server';
import { managesItsTable } from './table-contract';

const server = new PostgresServer();
beforeAll(() => server.create());
afterEach(() => server.endPools());
afterAll(() => server.stop());

const store = (options = {}) => flexibleStore('postgres', { storeClient: server.pool(), ...options });

describe('on PostgreSQL', () => {
  behavesAsAStore({
    store,
    freeze: () => server.daemon.freeze(),
    thaw: () => server.daemon.thaw(),
    kill: () => server.daemon.kill(),
    start: () => server.start(),
  });
});

describe('its table', () => {
  managesItsTable(store, (table) => server.pool().query(`DROP TABLE ${table}`), /"missing" does not exist/);
});
