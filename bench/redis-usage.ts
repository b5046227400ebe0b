import { once } from 'node:events';
import { connect } from 'node:net';
import type { RedisServer } from '../test/support/redis-server';

export async function cpuMicroseconds({ admin }: RedisServer): Promise<number> {
  const figures = (await admin.info('cpu')).matchAll(/used_cpu_(?:sys|user):([\d.]+)/g);
  return [...figures].reduce((sum, [, seconds]) => sum + Number(seconds) * 1e6, 0);
}

/** Redis writes its replication stream only once a replica has asked for it. It goes on after that one has left. */
export async function startReplicationStream({ admin, port }: RedisServer): Promise<void> {
  await admin.config('SET', 'repl-diskless-sync-delay', 0);
  const replica = connect(port, '127.0.0.1');
  replica.write('PSYNC ? -1\r\n');
  await once(replica, 'data');
  replica.destroy();
}

/** What each replica, and the append-only file, would have been sent so far. */
export async function replicatedBytes({ admin }: RedisServer): Promise<number> {
  return Number(/master_repl_offset:(\d+)/.exec(await admin.info('replication'))?.[1]);
}
