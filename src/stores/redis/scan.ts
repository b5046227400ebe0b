import type { Cluster, Redis } from 'ioredis';
import type { Link } from './link';

/**
 * The keys that match `pattern`, a page at a time, from every primary. SCAN knows nothing of `keyPrefix`, so the
 * pattern must start with it; the keys come without it, ready for other commands.
 */
export async function* scanKeys(link: Link, pattern: string): AsyncGenerator<string[]> {
  const { client, keyPrefix } = link.connection;
  for (const node of client.isCluster ? (client as Cluster).nodes('master') : [client as Redis]) {
    let cursor = '0';
    do {
      const [next, keys] = await link.command(() => node.scan(cursor, 'MATCH', pattern, 'COUNT', 1000));
      cursor = String(next);
      if (keys.length > 0) yield keys.map((key) => key.slice(keyPrefix.length));
    } while (cursor !== '0');
  }
}
