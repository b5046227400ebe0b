import Database from 'better-sqlite3';
import { flexibleStore } from 'express-weir/flexible';
import { useFolder } from '../cli/run';
import { behavesAsAStore, useStore } from '../store/flexible/contract';
import { managesItsTable } from './table-contract';

const folder = useFolder();
const databases = [];

function connect() {
  // By default it blocks the whole process for 5 seconds when the file is locked.
  const database = new Database(`${folder.path}/counts.db`, { timeout: 0 });
  databases.push(database);
  return database;
}

afterEach(() => {
  for (const database of databases.splice(0)) database.close();
});

const store = (options = {}) =>
  flexibleStore('sqlite', { storeClient: connect(), storeType: 'better-sqlite3', ...options });

// There is no server to stop. The outage of a file is that another program has locked it.
let holder;
const lock = () => {
  holder = connect().exec('BEGIN EXCLUSIVE');
};
const unlock = () => holder?.close();

describe('on SQLite', () => {
  behavesAsAStore({ store, freeze: lock, thaw: unlock, kill: async () => lock(), start: async () => unlock() });
});

describe('its table', () => {
  managesItsTable(store, (table) => connect().exec(`DROP TABLE ${table}`), /no such table: missing/);
});

describe('deleting expired rows', () => {
  const kit = useStore(store);
  const MINUTE = 60_000;
  beforeEach(() => jest.useFakeTimers());
  afterEach(() => jest.useRealTimers());

  test('goes on after a turn at which the file was locked', async () => {
    const rows = () => connect().prepare('SELECT count(*) FROM swept').pluck().get();
    await kit.limiter({ store: store({ tableName: 'swept' }) }).consume('a');
    expect(rows()).toBeGreaterThan(0);
    lock();
    await jest.advanceTimersByTimeAsync(6 * MINUTE);
    unlock();
    await jest.advanceTimersByTimeAsync(70 * MINUTE);
    expect(rows()).toBe(0);
  });
});
