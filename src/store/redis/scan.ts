import { evalOf, type Reply } from './clients';
import type { Connection } from './connection';
import { escapePattern, routeKey, TAGS } from './keys';

const SCAN = `return redis.call('SCAN', unpack(ARGV))`;

/**
 * The keys that match a pattern, a page at a time, from every primary. A proxy may refuse SCAN, so there a script scans
 * the server of each tag in turn, and `patternFor` is given that tag.
 */
export async function* scanKeys(
  connection: Connection,
  patternFor: (tag?: number) => string,
): AsyncGenerator<string[]> {
  await connection.command({ name: 'mget', keys: [routeKey(connection.prefix, 0)], args: [] });
  const { redis, prefix } = connection;
  const argsOf = (cursor: string, tag?: number): string[] => [
    cursor,
    'MATCH',
    escapePattern(redis.keyPrefix) + patternFor(tag),
    'COUNT',
    '1000',
  ];
  const scanners: ((cursor: string) => Promise<Reply>)[] = connection.isProxy
    ? TAGS.map((_, tag) => (cursor) => connection.command(evalOf(SCAN, [routeKey(prefix, tag)], argsOf(cursor, tag))))
    : redis
        .primaries()
        .map(
          (send) => (cursor) => connection.command({ name: 'scan', keys: [], args: argsOf(cursor) }, undefined, send),
        );

  for (const scan of scanners) {
    let cursor = '0';
    do {
      const [next, keys] = (await scan(cursor)) as [Reply, Reply[]];
      cursor = String(next);
      if (keys.length > 0) yield keys.map((key) => String(key).slice(redis.keyPrefix.length));
    } while (cursor !== '0');
  }
}
