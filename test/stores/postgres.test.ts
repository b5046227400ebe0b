import { flexibleStore } from 'express-weir/flexible';
import { behavesAsAStore, useStore } from '../store/flexible/contract';
import { admitted } from '../support/stores';
import { until } from '../support/until';
import { PostgresServer } from './postgres-server';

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
  const kit = useStore(store);

  test('the first requests of racing processes wait for it to be created', async () => {
    const limiters = [0, 1, 2, 3].map(() => kit.limiter({ name: 'a', limit: 5, store: store({ tableName: 'fresh' }) }));
    const counts = await Promise.all(limiters.map((limiter) => admitted(limiter, 'a', 10)));
    expect(counts.reduce((sum, count) => sum + count)).toBe(5);
    expect(kit.warnings).toEqual([]);
  });

  test('is created again if it is dropped', async () => {
    const limiter = kit.limiter({ limit: 2, store: store({ tableName: 'dropped' }) });
    await limiter.consume('a');
    await server.pool().query('DROP TABLE dropped');
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, degraded: true, remaining: 0 });
    await until(() => !limiter.degraded);
    expect((await limiter.consume('b')).degraded).toBe(false);
  });

  test('under tableCreated, a missing one is an outage that names it', async () => {
    const limiter = kit.limiter({ store: store({ tableName: 'missing', tableCreated: true }) });
    expect((await limiter.consume('a')).degraded).toBe(true);
    expect(kit.warnings).toEqual([expect.stringContaining('"missing" does not exist')]);
  });

  test('holds the largest limit, and a window of under a second', async () => {
    const limiter = kit.limiter({ limit: 1_000_000_000, window: '700ms' });
    expect(await admitted(limiter, 'a', 5, 1_000_000_000)).toBe(1);
    await until(async () => (await limiter.consume('a')).allowed);
    expect(kit.warnings).toEqual([]);
  });
});
