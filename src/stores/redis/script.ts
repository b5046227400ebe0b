import { createHash } from 'node:crypto';
import type { Client } from './connection';
import { SCRIPT } from './script.generated';

const SHA = createHash('sha1').update(SCRIPT).digest('hex');

/** The commands that ioredis has, but declares no types for. */
interface BinaryEval {
  evalshaBuffer(sha: string, keyCount: number, keys: string[], argument: string): Promise<Buffer>;
  evalBuffer(script: string, keyCount: number, keys: string[], argument: string): Promise<Buffer>;
}

/** The first word of an error that Redis replied with, such as `MOVED`. Undefined for a fault of the connection. */
export function replyCode(error: Error): string | undefined {
  return error.name === 'ReplyError' ? error.message.split(' ', 1)[0] : undefined;
}

/** How many times each client has sent the whole script, which is large. */
const sendings = new WeakMap<Client, number>();

/**
 * `read` takes the reply a turn of the promise queue sooner than a `then` on the result could.
 * Never uses SCRIPT LOAD, which reaches one Cluster node only and which some ACLs and proxies deny.
 */
export function runScript(
  client: Client,
  keys: string[],
  argument: string,
  read: (reply: Buffer) => void,
): Promise<void> {
  const commands = client as unknown as BinaryEval;
  const sentBefore = sendings.get(client) ?? 0;
  return commands.evalshaBuffer(SHA, keys.length, keys, argument).then(read, (error: Error) => {
    if (replyCode(error) !== 'NOSCRIPT') throw error;
    // A call that was ahead of this one has sent it meanwhile.
    if ((sendings.get(client) ?? 0) > sentBefore) return runScript(client, keys, argument, read);
    sendings.set(client, sentBefore + 1);
    return commands.evalBuffer(SCRIPT, keys.length, keys, argument).then(read);
  });
}
