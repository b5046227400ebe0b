import { randomUUID } from 'node:crypto';
import { clearTimeout, setTimeout } from 'node:timers';
import * as v from 'valibot';
import { ignore } from '../base/maybe';
import { count } from '../policy/values';
import type { Clock } from '../stores/contract';
import type { Client } from '../stores/redis/connection';
import type { RedisStore } from '../stores/redis/redis-store';
import type { Override, Overrides } from './overrides';

const POLL_MS = 1000;
const STARTING_POLL_MS = 50;
const STARTING_POLLS = 40;
/** Every key expires. A running limiter renews this one daily, so only one that is gone for good loses it. */
const KEPT_SECONDS = 400 * 86_400;
const RENEW_EVERY_POLLS = 86_400;
/** How long an override stays in Redis after its end, for processes whose clocks are behind ours. */
const SKEW_ALLOWANCE_MS = 60_000;
const VERSION = 'version';

// One script, so that the field, the version and the expiry change together. An empty value deletes the field.
const WRITE = `
if redis.call('TYPE', KEYS[1]).ok ~= 'hash' then redis.call('DEL', KEYS[1]) end
if ARGV[2] == '' then redis.call('HDEL', KEYS[1], ARGV[1]) else redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) end
redis.call('HSET', KEYS[1], '${VERSION}', ARGV[3])
redis.call('EXPIRE', KEYS[1], '${KEPT_SECONDS}')`;

// Deletes an override that has ended, unless someone has set it anew meanwhile.
const DROP = `if redis.call('HGET', KEYS[1], ARGV[1]) == ARGV[2] then redis.call('HDEL', KEYS[1], ARGV[1]) end`;

const storedOverride = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({ rule: v.string(), client: v.string(), limit: count, until: v.nullable(v.number()) }),
);

function fieldOf(rule: string, client: string): string {
  return JSON.stringify([rule, client]);
}

/** Background work on Redis. One that fails is simply called again. */
export type Chore = (client: Client) => Promise<unknown>;

/** Keeps a limiter's overrides in step with Redis, in the background, so that no request waits to learn of them. */
export class RedisSync {
  /** Called with each poll while Redis is up, and never awaited. */
  readonly chores = new Set<Chore>();
  /** Called when the overrides have been read anew. */
  onChange: () => void = ignore;
  private readonly key: string;
  private version: string | null | undefined;
  private timer: NodeJS.Timeout | undefined;
  private polls = 0;
  private isPolling = false;
  /** Counts our own writes, so that a read which began before one cannot undo it. */
  private writes = 0;

  constructor(
    private readonly store: RedisStore,
    private readonly overrides: Overrides,
    private readonly clock: Clock,
  ) {
    this.key = `${store.keys.base}overrides`;
    this.schedule();
  }

  get hasLoaded(): boolean {
    return this.version !== undefined;
  }

  /** The first read, for a request that comes before the first poll. It never rejects, nor waits longer than one would. */
  async load(): Promise<void> {
    const { link } = this.store;
    await link
      .reach()
      .then(() => link.watchdog.within(this.read()))
      .catch(ignore);
  }

  async write(rule: string, client: string, override: Override | undefined): Promise<void> {
    const value = override ? JSON.stringify(override) : '';
    await this.store.link.command((redis) =>
      redis.eval(WRITE, 1, this.key, fieldOf(rule, client), value, randomUUID()),
    );
    this.writes++;
    // Redis may lose this write and so go back to the version that we know.
    if (this.hasLoaded) this.version = '';
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private schedule(): void {
    const isStarting = !this.hasLoaded && this.polls < STARTING_POLLS;
    this.timer = setTimeout(() => this.poll(), isStarting ? STARTING_POLL_MS : POLL_MS).unref();
  }

  private poll(): void {
    this.polls++;
    this.schedule();
    const { link } = this.store;
    // A lazy client is for its owner, or for a request, to connect.
    if (this.isPolling || link.connection.client.status === 'wait' || !link.connection.ensureReady()) return;
    this.isPolling = true;
    const done = (): void => {
      this.isPolling = false;
      clearTimeout(giveUp);
    };
    // ioredis can leave a command unsettled for ever when its connection breaks.
    const giveUp = setTimeout(done, 5 * POLL_MS).unref();
    this.read().then(done, done);
  }

  private async read(): Promise<void> {
    const { client } = this.store.link.connection;
    if (this.store.health.isWhole) for (const chore of this.chores) chore(client).catch(ignore);
    const writesBefore = this.writes;
    const version = await client.hget(this.key, VERSION);
    const isRenewalDue = version !== null && (!this.hasLoaded || this.polls % RENEW_EVERY_POLLS === 0);
    if (isRenewalDue) client.expire(this.key, KEPT_SECONDS).catch(ignore);
    if (version === this.version) return;

    const stored = version === null ? [] : await client.hvals(this.key);
    if (this.writes !== writesBefore) return;
    const overrides = stored.flatMap((text) => {
      const result = v.safeParse(storedOverride, text);
      return result.success ? [result.output] : [];
    });
    this.overrides.replaceAll(overrides);
    this.version = version;
    this.onChange();

    const now = this.clock();
    const ended = overrides.filter(({ until }) => until !== null && until < now - SKEW_ALLOWANCE_MS);
    for (const override of ended) {
      client.eval(DROP, 1, this.key, fieldOf(override.rule, override.client), JSON.stringify(override)).catch(ignore);
    }
  }
}
