import type { Redis } from 'ioredis';
import { ignore } from '../../base/maybe';
import type { Client } from '../../stores/redis/connection';
import { CliError, EXIT } from '../output';

export const PATIENCE_MS = 2000;

/** A command fails at once where a server would retry. */
const OPTIONS = {
  connectTimeout: PATIENCE_MS,
  commandTimeout: PATIENCE_MS,
  disconnectTimeout: 0,
  protocol: 2,
} as const;

async function open<C extends Client>(client: C, where: string): Promise<C> {
  // `connect` itself says only that the connection is closed.
  let firstError: Error | undefined;
  client.on('error', (error: Error) => {
    firstError ??= error;
  });
  try {
    await client.connect();
    if (firstError) throw firstError;
    return client;
  } catch (error) {
    client.disconnect();
    const { message, code } = (firstError ?? error) as NodeJS.ErrnoException;
    throw new CliError(`cannot reach ${where}: ${message || code}`, EXIT.unavailable);
  }
}

/** A client for the server at `url`, or for the whole Cluster if that is one of its nodes. */
export async function connect(url: string): Promise<Client> {
  // Loaded here, so that the commands that need no Redis start sooner.
  const { Cluster, Redis } = require('ioredis') as typeof import('ioredis');
  // Not the whole URL, which may hold a password.
  const where = `Redis at ${new URL(url).host}`;
  const node: Redis = await open(new Redis(url, { ...OPTIONS, lazyConnect: true, retryStrategy: null }), where);
  const slots = await node.cluster('SLOTS').catch(ignore);
  if (!slots?.length) return node;

  const { host, port, username, password, tls } = node.options;
  node.disconnect();
  const cluster = new Cluster([{ host, port }], {
    lazyConnect: true,
    clusterRetryStrategy: () => null,
    // It asks any one node, and if that is down `connect` never settles.
    enableReadyCheck: false,
    redisOptions: { ...OPTIONS, username, password, tls },
  });
  return open(cluster, `the Cluster of ${where}`);
}
