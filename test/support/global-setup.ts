import { IS_NODE_REDIS_RUN } from './node-redis';
import { RedisCluster } from './redis-cluster';
import { RedisServer } from './redis-server';

/** Starts the Redis and the Cluster that `onEveryStore` shares between files, since a Cluster takes 2 s to form. */
export default async function startSharedServers() {
  const [server, cluster] = await Promise.all([RedisServer.start(), RedisCluster.start()]);
  const watching = `sentinel monitor main 127.0.0.1 ${server.port} 1\n`;
  const sentinel = IS_NODE_REDIS_RUN ? await RedisServer.start(['--sentinel'], watching) : undefined;
  const clusterPorts = cluster.nodes.map(({ port }) => port);
  process.env.SHARED_SERVERS = JSON.stringify({ url: server.url, clusterPorts, sentinelPort: sentinel?.port });
  globalThis.sharedServers = [server, cluster, sentinel].filter(Boolean);
}
