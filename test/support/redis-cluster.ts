import { Cluster } from 'ioredis';
import { freePort } from './ports';
import { RedisServer } from './redis-server';
import { until } from './until';

const SLOTS = 16_384;

/** A real Redis Cluster of three primaries. The others go on serving when one is lost. */
export class RedisCluster {
  private readonly clients: Cluster[] = [];

  private constructor(readonly nodes: RedisServer[]) {}

  static async start() {
    const busPorts = [await freePort(), await freePort(), await freePort()];
    const args = ['--cluster-enabled', 'yes', '--cluster-require-full-coverage', 'no', '--cluster-port'];
    const nodes = await Promise.all(busPorts.map((port) => RedisServer.start([...args, `${port}`])));
    for (const [index, { admin, port }] of nodes.entries()) {
      const [first, next] = [index, index + 1].map((n) => Math.floor((n * SLOTS) / nodes.length));
      await admin.call('CLUSTER', 'ADDSLOTSRANGE', first, next - 1);
      await admin.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
      if (index > 0) await nodes[0].admin.call('CLUSTER', 'MEET', '127.0.0.1', port, busPorts[index]);
    }
    for (const { admin } of nodes) {
      const isWhole = /cluster_state:ok\s+cluster_slots_assigned:16384/;
      await until(async () => isWhole.test(await admin.cluster('INFO')), 20_000);
    }
    return new RedisCluster(nodes);
  }

  /** A client as a user would make it. It is closed with the cluster. */
  client(options = {}, Client = Cluster) {
    const seeds = this.nodes.map(({ port }) => ({ host: '127.0.0.1', port }));
    const client = new Client(seeds, options);
    client.on('error', () => {});
    this.clients.push(client);
    return client;
  }

  async stop() {
    for (const client of this.clients) client.disconnect();
    await Promise.all(this.nodes.map((node) => node.stop()));
  }
}
