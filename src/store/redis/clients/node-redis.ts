import type { EventEmitter } from 'node:events';
import slotOf from 'cluster-key-slot';
import { ignore } from '../../../base';
import { FIRST_CONNECTION_MS } from '../../connection';
import { argumentsOf, type Command, type RedisClient, type Reply, type Send } from './contract';
import { NOT_A_CLUSTER_CLIENT, type Pause, PolledClient } from './polled-client';

/** Strings of both kinds, `$` and `+` on the wire, as bytes. This also sets aside any mapping of the user's. */
const OPTIONS = { typeMapping: { 36: Buffer, 43: Buffer } };
type Options = typeof OPTIONS;

// What we use of node-redis 5 and 6, which is no dependency of ours.
interface Common {
  readonly isOpen: boolean;
  readonly isReady?: boolean;
  readonly _keyPrefix?: string | Buffer;
  /** Counts the connections of a client for one server. */
  readonly socketEpoch?: number;
}

interface Single extends Common, EventEmitter {
  sendCommand(args: string[], options: Options): Promise<Reply>;
}

interface Sentinel extends Common {
  getMasterNode: unknown;
  sendCommand(isReadonly: false, args: string[], options: Options): Promise<Reply>;
}

interface ClusterNode {
  address: string;
  client?: Single;
  connectPromise?: unknown;
}

interface Cluster extends Common {
  readonly masters: ClusterNode[];
  readonly slots: ({ master: ClusterNode } | undefined)[];
  readonly _slots: { rediscover(from: Single): Promise<void> };
  nodeClient(node: ClusterNode): Promise<Single>;
  sendCommand(firstKey: string, isReadonly: false, args: string[], options: Options): Promise<Reply>;
}

/** The library gives such an error no name, and a bundler may rename its class. Redis starts each with a code. */
function nameReplyError(error: Error): never {
  if (/^[A-Z]{3,}( |$)/.test(error.message) && !('code' in error)) error.name = 'ReplyError';
  throw error;
}

/** A user's node-redis client, which only its owner may connect. */
abstract class NodeRedisBase<Redis extends Common> extends PolledClient implements RedisClient {
  abstract readonly isCluster: boolean;
  readonly keyPrefix: string;
  private hasStarted = false;
  private readonly madeAt = performance.now();

  constructor(protected readonly redis: Redis) {
    super();
    this.keyPrefix = String(redis._keyPrefix ?? '');
  }

  get status(): RedisClient['status'] {
    if (!this.isReady) return this.hasStarted ? 'down' : 'starting';
    this.hasStarted = true;
    return 'ready';
  }

  protected get isReady(): boolean {
    return this.redis.isReady === true;
  }

  protected get endReason(): string | undefined {
    // An app may well make its limiters a moment before it connects.
    const mayYetOpen = !this.hasStarted && performance.now() - this.madeAt < FIRST_CONNECTION_MS / 2;
    return this.redis.isOpen || mayYetOpen ? undefined : 'the client is closed: call its connect()';
  }

  abstract send(command: Command): Promise<Reply>;

  nodeOf(_key: string): string | undefined {
    return 'only';
  }

  socketOf(_node: string | undefined): unknown {
    return this.redis.socketEpoch;
  }

  primaries(): Map<string, Send> {
    return new Map();
  }

  reroute(): void {}

  /** `sendCommand` adds no prefix. */
  protected wordsOf(command: Command): string[] {
    const { keyPrefix } = this;
    const prefixed = keyPrefix ? { ...command, keys: command.keys.map((key) => keyPrefix + key) } : command;
    return [command.name, ...argumentsOf(prefixed).map(String)];
  }
}

class SingleClient extends NodeRedisBase<Single> {
  readonly isCluster = false;

  send(command: Command): Promise<Reply> {
    return this.redis.sendCommand(this.wordsOf(command), OPTIONS).catch((error: Error) => {
      if (/^(MOVED|ASK) /.test(error.message)) error.message += NOT_A_CLUSTER_CLIENT;
      return nameReplyError(error);
    });
  }

  protected override pause(): Pause | undefined {
    return this.status === 'down' ? { client: this.redis, event: 'reconnecting', longestMs: 2500 } : undefined;
  }
}

class SentinelClient extends NodeRedisBase<Sentinel> {
  readonly isCluster = false;
  private turn = Promise.resolve();

  /** One microtask apart: of two that start together, version 5 holds the second back until its connection is idle. */
  send(command: Command): Promise<Reply> {
    const reply = this.turn.then(() => this.redis.sendCommand(false, this.wordsOf(command), OPTIONS));
    this.turn = this.turn.then(ignore);
    return reply.catch(nameReplyError);
  }
}

class ClusterClient extends NodeRedisBase<Cluster> {
  readonly isCluster = true;
  private rerouting: Promise<void> | undefined;

  /** Version 5 has no `isReady`. */
  protected override get isReady(): boolean {
    return this.redis.isReady ?? (this.redis.isOpen && this.redis.masters.length > 0);
  }

  /** The library never waits for a slot to move, so every command fails fast. */
  send(command: Command): Promise<Reply> {
    const [key] = command.keys;
    const node = this.primaryOf(key);
    // In the library's own queue it would run when the node is back, however late that is.
    if (!node || (node.client && !node.client.isReady && !node.connectPromise))
      return Promise.reject(new Error(node ? `${node.address} is not connected` : 'no node holds the slot'));
    return this.redis.sendCommand(this.keyPrefix + key, false, this.wordsOf(command), OPTIONS).catch(nameReplyError);
  }

  override nodeOf(key: string): string | undefined {
    return this.primaryOf(key)?.address;
  }

  override socketOf(node: string | undefined): unknown {
    return this.redis.masters.find(({ address }) => address === node)?.client?.socketEpoch;
  }

  override primaries(): Map<string, Send> {
    const sendTo = async (node: ClusterNode, command: Command): Promise<Reply> => {
      const client = await this.redis.nodeClient(node);
      return client.sendCommand(this.wordsOf(command), OPTIONS).catch(nameReplyError);
    };
    return new Map(this.redis.masters.map((node) => [node.address, (command) => sendTo(node, command)]));
  }

  /** Only through a node that has just answered: a search that met a frozen one would hang, and the app's own with it. */
  override reroute(): void {
    const answering = async ({ client }: ClusterNode): Promise<Single> => {
      if (!client?.isReady) throw new Error('not connected');
      await client.sendCommand(['cluster', 'slots'], OPTIONS);
      return client;
    };
    this.rerouting ??= Promise.any(this.redis.masters.map(answering))
      .then((client) => this.redis._slots.rediscover(client))
      .catch(ignore)
      .finally(() => {
        this.rerouting = undefined;
      });
  }

  private primaryOf(key: string): ClusterNode | undefined {
    return this.redis.slots[slotOf(this.keyPrefix + key)]?.master;
  }
}

export const isNodeRedis = (target: object): boolean => 'isOpen' in target;

export function nodeRedisClient(target: object): RedisClient {
  if ('masters' in target) return new ClusterClient(target as Cluster);
  return 'getMasterNode' in target ? new SentinelClient(target as Sentinel) : new SingleClient(target as Single);
}
