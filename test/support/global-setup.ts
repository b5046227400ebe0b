import { RedisCluster } from './redis-cluster';
import { RedisServer } from './redis-server';

/** Starts the Redis and the Cluster that `onEveryStore` shares between files, since a Cluster takes 2 s to form. */
export default async function startSharedServers() {
  const [server, cluster] = await Promise.all([RedisServer.start(), RedisCluster.start()]);
  process.env.SHARED_SERVERS = JSON.stringify({ url: server.url, clusterPorts: cluster.nodes.map(({ port }) => port) });
  globalThis.sharedServers = [server, cluster];
}
