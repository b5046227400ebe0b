import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { flexibleStore } from 'express-weir/flexible';
import Valkey from 'iovalkey';
import { behavesAsAStore } from '../store/flexible/contract';
import { RedisServer } from '../support/redis-server';

// Redis will not do: this store's script uses `server.call`, which only Valkey has.
const PLACES = [join(__dirname, '../../.servers/bin/valkey-server'), 'valkey-server'];
const program = PLACES.find((place) => !spawnSync(place, ['--version']).error);
if (!program) throw new Error('These tests need Valkey: `scripts/fetch-servers` on Debian, or `brew install valkey`.');

const server = new RedisServer([], '', program);
beforeAll(() => server.start());
afterAll(() => server.stop());

describe('on Valkey, with iovalkey', () => {
  behavesAsAStore({
    store: () => flexibleStore('valkey', { storeClient: server.client({ retryStrategy: () => 20 }, Valkey) }),
    freeze: () => server.freeze(),
    thaw: () => server.thaw(),
    kill: () => server.kill(),
    start: () => server.start(),
  });
});
