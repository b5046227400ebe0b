import { randomBytes } from 'node:crypto';
import { groupBy } from '../../base';
import { evalOf, type RedisClient, replyCode } from './clients';
import { receiptKey, routeKey, TAGS } from './keys';

/** A state as the driver packs it, and a product that needs a float. Then the time, or 0 if the server denies TIME. */
const ARITHMETIC = `
local time = redis.pcall('TIME')
local product = (cjson.decode('4294967296') + 0.0) * 4294967296 * 4
return struct.pack('>I6I3I3dd', 2 ^ 42 + 1, 2, 3, product, time.err and 0 or time[1] * 1000 + time[2] / 1000)`;
const RIGHT_ANSWER = '040000000001' + '000002' + '000003' + '4410000000000000';
const WRITE_EACH = `for _, key in ipairs(KEYS) do redis.call('SET', key, '', 'EX', '60') end`;

/** Resolves to how far the server's clock is ahead of ours. */
async function checkArithmetic(redis: RedisClient, key: string): Promise<number> {
  const answer = await redis.send(evalOf(ARITHMETIC, [key]));
  if (!Buffer.isBuffer(answer) || answer.subarray(0, -8).toString('hex') !== RIGHT_ANSWER)
    throw new Error("its Lua packs or multiplies numbers differently from Redis', so counts would be wrong");
  const time = Math.floor(answer.readDoubleBE(answer.length - 8));
  return time === 0 ? 0 : time - Date.now();
}

const routeKeys = (prefix: string): string[] => TAGS.map((_, tag) => routeKey(prefix, tag));

/** Rejects if the server's Lua would miscount. Any node can speak for a Cluster, so one that is down holds up no other. */
export function checkLua(redis: RedisClient, prefix: string): Promise<number> {
  const byNode = groupBy(routeKeys(prefix), (key) => redis.nodeOf(key));
  return Promise.any(Array.from(byNode.values(), ([key]) => checkArithmetic(redis, key))).catch(
    ({ errors }: AggregateError) => Promise.reject(errors[0]),
  );
}

/** A proxy may run a script on its first key's server without a word. Then DEL, which it does route, misses some keys. */
async function scriptsReachEveryTag(redis: RedisClient, prefix: string): Promise<boolean> {
  const id = randomBytes(12).toString('base64url');
  const keys = TAGS.map((_, tag) => receiptKey(prefix, tag, id));
  try {
    const [, deleted] = await Promise.all([
      redis.send(evalOf(WRITE_EACH, keys)),
      redis.send({ name: 'del', keys, args: [] }),
    ]);
    return Number(deleted) === keys.length;
  } catch (error) {
    // Servers have their own words for CROSSSLOT, and one that takes no writes cannot be tested until it does.
    if (replyCode(error as Error) !== undefined) return false;
    throw error;
  }
}

/** Rejects if the server would miscount. `canMix` is whether one script call may hold keys of different tags. */
export async function checkServer(redis: RedisClient, prefix: string): Promise<{ canMix: boolean; skewMs: number }> {
  const checks = [checkLua(redis, prefix), !redis.isCluster && scriptsReachEveryTag(redis, prefix)] as const;
  // The first has the better reason: a server that wants a password answers a long command by hanging up.
  await Promise.allSettled(checks);
  const skewMs = await checks[0];
  const canMix = await checks[1];
  // One node of a Cluster owns only some of the tags, and its first redirect tells the client of the other nodes.
  if (!canMix && !redis.isCluster) await Promise.all(routeKeys(prefix).map((key) => checkArithmetic(redis, key)));
  return { canMix, skewMs };
}
