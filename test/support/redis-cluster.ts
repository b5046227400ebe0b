import { Cluster } from 'ioredis';
import { freePort } from './ports';
import { RedisServer } from './redis-server';
import { until } from './until';

const SLOTS = 16_384;

/** A real Redis Cluster of three primaries. The others go on serving when one is lost. */
export class RedisCluster {
  private readonly clients: Cluster[] = [];

  private constructor(readonly nodes: RedisServer[]) {}

  static async start(extraArgs: string[] = []) {
    const busPorts: number[] = [];
    const args = [...extraArgs, '--cluster-enabled', 'yes', '--cluster-require-full-coverage', 'no', '--cluster-port'];
    const argsFor = (index: number) => async () => {
      busPorts[index] = await freePort();
      return [...args, `${busPorts[index]}`];
    };
    const nodes = await Promise.all([0, 1, 2].map((index) => RedisServer.start(argsFor(index))));
    for (const [index, { admin, port }] of nodes.entries()) {
      const [first, next] = [index, index + 1].map((n) => Math.floor((n * SLOTS) / nodes.length));
      await admin.call('CLUSTER', 'ADDSLOTSRANGE', first, next - 1);
      await admin.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
      if (index > 0) await nodes[0].admin.call('CLUSTER', 'MEET', '127.0.0.1', port, busPorts[index]);
    }
    for (const { admin } of nodes) {
      const isAllUp = /cluster_state:ok\s+cluster_slots_assigned:16384/;
      await until(async () => isAllUp.test(await admin.cluster('INFO')), 20_000);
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

  /** The node that holds `slot`, by its own account. */
  async owner(slot: number) {
    for (const node of this.nodes) {
      const own = /myself,master.* connected ([^[\n]*)/.exec(await node.admin.cluster('NODES'))?.[1] ?? '';
      const ranges = Array.from(own.matchAll(/(\d+)(?:-(\d+))?/g), ([, first, last = first]) => [+first, +last]);
      if (ranges.some(([first, last]) => first <= slot && slot <= last)) return node;
    }
    throw new Error(`No node holds slot ${slot}.`);
  }

  /** Marks `slot` as moving to the next node, and returns the steps that move its keys and that end the move. */
  async beginMove(slot: number) {
    const from = await this.owner(slot);
    const to = this.nodes[(this.nodes.indexOf(from) + 1) % this.nodes.length];
    const [fromId, toId] = await Promise.all([from, to].map(({ admin }) => admin.cluster('MYID')));
    await to.admin.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', fromId);
    await from.admin.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', toId);
    const moveKeys = async (count: number) => {
      const keys = await from.admin.cluster('GETKEYSINSLOT', slot, count);
      if (keys.length > 0) await from.admin.call('MIGRATE', '127.0.0.1', to.port, '', 0, 10_000, 'KEYS', ...keys);
      return keys.length;
    };
    const finish = async () => {
      while ((await moveKeys(5)) > 0);
      for (const { admin } of new Set([to, from, ...this.nodes]))
        await admin.call('CLUSTER', 'SETSLOT', slot, 'NODE', toId);
    };
    return { moveKeys, finish };
  }

  async stop() {
    for (const client of this.clients) client.disconnect();
    await Promise.all(this.nodes.map((node) => node.stop()));
  }
}
