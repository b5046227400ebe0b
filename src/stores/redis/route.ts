import slotOf from 'cluster-key-slot';
import type { Cluster, Redis } from 'ioredis';
import type { Connection } from './connection';
import { replyCode, runScript } from './script';

/** The way to the server that holds the keys of one hash tag. */
export interface Route {
  /** Routes with the same node fail together. */
  node(): string | undefined;
  /** A call with several keys rejects with ASK or TRYAGAIN while their slot is on the move. */
  run(keys: string[], argument: string, read: (reply: Buffer) => void): Promise<void>;
}

export function routeTo(connection: Connection, sampleKey: string): Route {
  const { client } = connection;
  if (client.isCluster) return new ClusterRoute(client as Cluster, slotOf(connection.keyPrefix + sampleKey));
  return { node: () => 'only', run: (keys, argument, read) => runScript(client, keys, argument, read) };
}

/** A node's client connects on its first command, and queues commands until it has. */
function isUsable(node: Redis | undefined): node is Redis {
  return node !== undefined && ['ready', 'wait', 'connecting', 'connect'].includes(node.status);
}

/** Speaks to the slot's node directly: the Cluster client would sit out a slot's whole move, retrying TRYAGAIN. */
class ClusterRoute implements Route {
  private cached: { address: string | undefined; client: Redis | undefined } = {
    address: undefined,
    client: undefined,
  };

  constructor(
    private readonly cluster: Cluster,
    private readonly slot: number,
  ) {}

  node(): string | undefined {
    return this.cluster.slots[this.slot]?.[0];
  }

  run(keys: string[], argument: string, read: (reply: Buffer) => void): Promise<void> {
    const node = keys.length > 1 ? this.usableNode() : undefined;
    if (!node) return runScript(this.cluster, keys, argument, read);
    // A node's client has the prefix only if it was given in `redisOptions`.
    const prefix = node.options.keyPrefix ? '' : this.cluster.options.keyPrefix;
    const { stream } = node;
    // The batches of several tags then leave in one write.
    if (node.status === 'ready') {
      stream.cork();
      void Promise.resolve().then(() => stream.uncork());
    }
    return runScript(node, prefix ? keys.map((key) => prefix + key) : keys, argument, read).catch((error: Error) => {
      if (replyCode(error) !== 'MOVED') throw error;
      return runScript(this.cluster, keys, argument, read);
    });
  }

  private usableNode(): Redis | undefined {
    const address = this.node();
    if (this.cached.address !== address || !isUsable(this.cached.client)) {
      const client = this.cluster.nodes('master').find(({ options }) => `${options.host}:${options.port}` === address);
      this.cached = { address, client };
    }
    return isUsable(this.cached.client) ? this.cached.client : undefined;
  }
}
