/** How long to wait before a command goes again, since the library may not know yet that its connection is gone. */
export const RESEND_PAUSE_MS = 5;

export interface Command {
  /** In lower case. */
  name: string;
  /** For `eval` its source, and for `evalsha` its hash. */
  script?: string;
  /** Without the client's `keyPrefix`. On a Cluster they share a slot. */
  keys: string[];
  args: (string | number)[];
  /** On a Cluster: reject with ASK or TRYAGAIN while the slot moves, where the client would wait for the move to end. */
  failsFast?: boolean;
  /** On a Cluster: follow redirects, but never send it again after a broken connection, since it may have run. */
  atMostOnce?: boolean;
}

/** Text comes as a `Buffer`. A number may come as a string. */
export type Reply = Buffer | string | number | null | Reply[];

export type Send = (command: Command) => Promise<Reply>;

/** All that the store needs of a Redis library. A user's client is only read and sent commands, never changed. */
export interface RedisClient {
  /** What the library puts before each key. SCAN neither adds nor removes it. */
  readonly keyPrefix: string;
  readonly isCluster: boolean;
  /** `dormant` is a lazy client that nobody has connected yet, and `starting` one on its first attempt. */
  readonly status: 'dormant' | 'starting' | 'ready' | 'down';
  /** Resolves once it is ready, and connects if that is up to us. It may never settle, and keeps no process alive. */
  connect(): Promise<void>;
  /** Waits out a client's pause between its own attempts to connect, if it is in one. It never rejects. */
  nextAttempt(): Promise<void>;
  /** An error that Redis replied with rejects with the `name` `ReplyError`, and Redis' words as its message. */
  send: Send;
  /** Names the server that holds a key. Keys on one server fail together. */
  nodeOf(key: string): string | undefined;
  /** A value that changes whenever the connection is replaced: on a Cluster, that to `node`. Undefined if the library does not tell. */
  socketOf(node: string | undefined): unknown;
  /** On a Cluster, a way to each primary that follows no redirect, by the name that `nodeOf` gives it. */
  primaries(): Map<string, Send>;
  /** Looks for another way to a server that has stopped answering, or has become a replica. It holds `key`, if given. */
  reroute(key?: string): void;
  close(): void;
}

/** The first word of an error that Redis replied with, such as `MOVED`. Undefined for a fault of the connection. */
export function replyCode(error: Error): string | undefined {
  return error.name === 'ReplyError' ? error.message.split(' ', 1)[0] : undefined;
}

/** What follows the command's name on the wire. */
export function argumentsOf({ script, keys, args }: Command): (string | number)[] {
  return script === undefined ? [...keys, ...args] : [script, keys.length, ...keys, ...args];
}

export function evalOf(script: string, keys: string[], args: Command['args'] = []): Command {
  return { name: 'eval', script, keys, args };
}
