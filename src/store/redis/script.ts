import { createHash } from 'node:crypto';
import { type Client, type Command, type Reply, replyCode } from './clients';
import { DRIVER } from './script.generated';

const SHA = createHash('sha1').update(DRIVER).digest('hex');

/** How many times each client has sent the whole script, which is large. */
const sendings = new WeakMap<Client, number>();

export function evalOf(script: string, keys: string[], args: Command['args'] = []): Command {
  return { name: 'eval', script, keys, args };
}

/** Never uses SCRIPT LOAD, which reaches one Cluster node only and which some ACLs and proxies deny. */
export function runDriver(client: Client, keys: string[], args: string[], onNoScript?: () => void): Promise<Reply> {
  const sentBefore = sendings.get(client) ?? 0;
  const command: Command = { name: 'evalsha', script: SHA, keys, args, failsFast: keys.length > 1 };
  return client.send(command).catch((error: Error) => {
    if (replyCode(error) !== 'NOSCRIPT') throw error;
    onNoScript?.();
    // A call that was ahead of this one has sent it meanwhile.
    if ((sendings.get(client) ?? 0) > sentBefore) return runDriver(client, keys, args, onNoScript);
    sendings.set(client, sentBefore + 1);
    return client.send({ ...command, name: 'eval', script: DRIVER });
  });
}
