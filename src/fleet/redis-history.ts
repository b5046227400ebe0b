import type { Client } from '../stores/redis/connection';
import type { RedisStore } from '../stores/redis/redis-store';
import {
  CLIENTS_AT_ONCE,
  CLIENTS_KEPT_MS,
  type History,
  type Ledger,
  MINUTE_MS,
  noCounts,
  periodsBetween,
  RANKINGS,
  type Ranking,
  startOf,
  TRAFFIC_KEPT_MS,
} from './ledger';
import { OUTCOMES } from './outcomes';
import type { ClientCount, TrafficPoint } from './reports';
import { TRACKED_CLIENTS } from './tally';

// The keys here are part of the stored format: see docs/format.md before changing them.

const PAGE_MS = 5 * MINUTE_MS;
const KEY_WORDS: Record<Ranking, string> = { heaviest: 'heaviest', mostRefused: 'refused' };

// Scripts, so that no key is ever without its expiry.
const ADD_TRAFFIC = `
for i = 1, #ARGV, 2 do redis.call('HINCRBY', KEYS[1], ARGV[i], ARGV[i + 1]) end
redis.call('PEXPIRE', KEYS[1], '${TRAFFIC_KEPT_MS + 2 * PAGE_MS}')`;

const ADD_CLIENTS = `
for i = 1, #ARGV, 2 do redis.call('ZINCRBY', KEYS[1], ARGV[i + 1], ARGV[i]) end
redis.call('ZREMRANGEBYRANK', KEYS[1], '0', '${-TRACKED_CLIENTS - 1}')
redis.call('PEXPIRE', KEYS[1], '${CLIENTS_KEPT_MS + 2 * MINUTE_MS}')`;

// Scripts here too, since their replies are flat lists whatever the client's protocol and options.
const READ_TRAFFIC = `return redis.call('HGETALL', KEYS[1])`;
const READ_CLIENTS = `return redis.call('ZREVRANGE', KEYS[1], '0', '${CLIENTS_AT_ONCE - 1}', 'WITHSCORES')`;

/** The history of every process that records a limiter. */
export class RedisHistory implements History {
  constructor(private readonly store: RedisStore) {}

  add(client: Client, { steps, minutes }: Ledger): Promise<unknown> {
    const writes: Promise<unknown>[] = [];
    for (const step of steps.values()) {
      const counts = OUTCOMES.flatMap((outcome) =>
        step[outcome] ? [`${step.at / 1000}:${outcome}`, step[outcome]] : [],
      );
      writes.push(client.eval(ADD_TRAFFIC, 1, this.key('traffic', startOf(step.at, PAGE_MS)), ...counts));
    }
    for (const [minute, tallies] of minutes) {
      for (const ranking of RANKINGS) {
        const counts = tallies[ranking].top(CLIENTS_AT_ONCE).flatMap(({ key, count }) => [key, count]);
        if (counts.length > 0)
          writes.push(client.eval(ADD_CLIENTS, 1, this.key(KEY_WORDS[ranking], minute), ...counts));
      }
    }
    return Promise.all(writes);
  }

  async traffic(from: number, now: number): Promise<TrafficPoint[]> {
    const pages = periodsBetween(from, now, PAGE_MS).map((page) => this.read(READ_TRAFFIC, this.key('traffic', page)));
    return (await Promise.all(pages)).flat().map(({ key, count }) => {
      const [second, outcome] = key.split(':');
      return { at: Number(second) * 1000, ...noCounts(), [outcome]: count };
    });
  }

  clients(ranking: Ranking, minute: number): Promise<ClientCount[]> {
    return this.read(READ_CLIENTS, this.key(KEY_WORDS[ranking], minute));
  }

  private async read(script: string, key: string): Promise<ClientCount[]> {
    const reply = (await this.store.link.command((client) => client.eval(script, 1, key))) as string[];
    return reply.flatMap((name, index) => (index % 2 === 0 ? [{ key: name, count: Number(reply[index + 1]) }] : []));
  }

  private key(word: string, start: number): string {
    return `${this.store.keys.base}${word}:${start / 1000}`;
  }
}
