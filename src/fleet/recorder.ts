import type { EngineLimiter } from '../limiter/limiter';
import type { Client } from '../stores/redis/connection';
import { type History, Ledger } from './ledger';
import { onDecision } from './outcomes';
import { RedisHistory } from './redis-history';

/** Records a limiter's decisions in the process, and adds them to the fleet's in the background. */
class Recorder {
  private readonly own = new Ledger();
  private readonly fleet: RedisHistory | undefined;
  private unsent = new Ledger();

  constructor(private readonly limiter: EngineLimiter) {
    const { backend, clock } = limiter.engine;
    this.fleet = backend.redis && new RedisHistory(backend.redis);
    backend.sync?.chores.add((client) => this.flush(client));
    onDecision(limiter, (outcome, { key }) => {
      const now = clock();
      this.own.add(outcome, key, now);
      if (this.fleet) this.unsent.add(outcome, key, now);
    });
  }

  /** Reads the fleet's history if there is one to be had, and otherwise this process's. */
  async read<T>(read: (history: History) => Promise<T>): Promise<T & { source: 'fleet' | 'process' }> {
    const link = this.limiter.engine.backend.redis?.link;
    if (link && this.fleet && !this.limiter.degraded) {
      try {
        await link.command((client) => this.flush(client));
        return { ...(await read(this.fleet)), source: 'fleet' };
      } catch {
        // An outage is when an operator most needs figures, and `source` tells whose they are.
      }
    }
    return { ...(await read(this.own)), source: 'process' };
  }

  /** A write that fails is not repeated, since it may have arrived. */
  private async flush(client: Client): Promise<void> {
    const { unsent } = this;
    this.unsent = new Ledger();
    await this.fleet?.add(client, unsent);
  }
}

const recorders = new WeakMap<EngineLimiter, Recorder>();

/** Starts recording a limiter, once however many routers show it. */
export function recorderOf(limiter: EngineLimiter): Recorder {
  const recorder = recorders.get(limiter) ?? new Recorder(limiter);
  recorders.set(limiter, recorder);
  return recorder;
}
