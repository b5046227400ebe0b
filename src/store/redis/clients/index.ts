import type { RedisClient } from './contract';
import { IoredisClient, UrlClient } from './ioredis';
import { isNodeRedis, nodeRedisClient } from './node-redis';

export * from './contract';

/** `target` is the `redis` option: a URL, or a library's client. */
export function clientFor(target: string | object): RedisClient {
  if (typeof target === 'string') return new UrlClient(target);
  if (isNodeRedis(target)) return nodeRedisClient(target);
  return new IoredisClient(target as ConstructorParameters<typeof IoredisClient>[0]);
}
