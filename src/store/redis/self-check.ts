import { randomBytes } from 'node:crypto';
import { type Client, evalOf, replyCode } from './clients';
import { receiptKey, routeKey, TAGS } from './keys';

/** A state as the driver packs it, and a product that needs a float. */
const ARITHMETIC = `return struct.pack('>I6I3I3d', 2 ^ 42 + 1, 2, 3, (cjson.decode('4294967296') + 0.0) * 4294967296 * 4)`;
const RIGHT_ANSWER = '040000000001' + '000002' + '000003' + '4410000000000000';
const WRITE_EACH = `for _, key in ipairs(KEYS) do redis.call('SET', key, '', 'EX', '60') end`;

async function checkArithmetic(client: Client, key: string): Promise<void> {
  const answer = await client.send(evalOf(ARITHMETIC, [key]));
  if (Buffer.isBuffer(answer) && answer.toString('hex') === RIGHT_ANSWER) return;
  throw new Error("its Lua packs or multiplies numbers differently from Redis', so counts would be wrong");
}

/** A proxy may run a script on its first key's server without a word. Then DEL, which it does route, misses some keys. */
async function scriptsReachEveryTag(client: Client, prefix: string): Promise<boolean> {
  const id = randomBytes(12).toString('base64url');
  const keys = TAGS.map((_, tag) => receiptKey(prefix, tag, id));
  try {
    const [, deleted] = await Promise.all([
      client.send(evalOf(WRITE_EACH, keys)),
      client.send({ name: 'del', keys, args: [] }),
    ]);
    return Number(deleted) === keys.length;
  } catch (error) {
    const code = replyCode(error as Error);
    // A server that takes no writes can still be read, and cannot be tested until it does.
    if (code !== undefined && /slot|READONLY|OOM/i.test((error as Error).message)) return false;
    throw error;
  }
}

/** Tries slots that are far apart, so that one shard which is down does not keep the others from counting. */
export function onAnyShard<T>(prefix: string, ask: (key: string) => Promise<T>): Promise<T> {
  const asked = [0, 10, 21, 31].map((tag) => ask(routeKey(prefix, tag)));
  return Promise.any(asked).catch(({ errors }: AggregateError) => Promise.reject(errors[0]));
}

/** Rejects if the server would miscount. It resolves to whether one script call may hold keys of different tags. */
export async function checkServer(client: Client, prefix: string): Promise<boolean> {
  const [canMix] = await Promise.all([
    !client.isCluster && scriptsReachEveryTag(client, prefix),
    client.isCluster
      ? onAnyShard(prefix, (key) => checkArithmetic(client, key))
      : checkArithmetic(client, routeKey(prefix, 0)),
  ]);
  // One node of a Cluster owns only some of the tags, and its first redirect tells the client of the other nodes.
  if (!canMix && !client.isCluster)
    await Promise.all(TAGS.map((_, tag) => checkArithmetic(client, routeKey(prefix, tag))));
  return canMix;
}
