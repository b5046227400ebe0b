import { show, WeirError } from '../base/errors';
import { Breaker } from '../stores/breaker';
import { Health } from '../stores/health';
import { FIRST_CONNECTION_MS, Watchdog } from '../stores/watchdog';
import type { Counters } from './counters';
import type { Kind, NativeOptions } from './kinds';

/** No client's key lacks a colon. */
const PROBE_KEY = 'probe';

function openCounters(kind: Kind, options: NativeOptions): Counters {
  try {
    return kind.open(options);
  } catch (cause) {
    const reason = show((cause as Error).message);
    const message = `rate-limiter-flexible cannot use this \`storeClient\` (${reason}). Check it, and \`storeType\`.`;
    throw new WeirError('WEIR_INVALID_OPTION', message, { cause });
  }
}

/** Node gives a connection that was refused at several addresses no message, and some clients fail with text. */
function describe(thrown: unknown): Error {
  const { message, code } = Object(thrown) as NodeJS.ErrnoException;
  return message ? (thrown as Error) : new Error(code ?? String(thrown), { cause: thrown });
}

/** The way to one store: it creates the table, times each call, and knows whether the store is up. */
export class Link {
  readonly health: Health;
  private readonly counters: Counters;
  private readonly watchdog: Watchdog;
  readonly breaker: Breaker;
  private firstContact: Promise<void> | undefined;
  private isPrepared = false;

  constructor(
    private readonly kind: Kind,
    private readonly options: NativeOptions,
    private readonly timeoutMs: number,
    onRecovery: () => void,
  ) {
    this.counters = openCounters(kind, options);
    this.health = new Health(kind.title);
    this.watchdog = new Watchdog(timeoutMs);
    this.breaker = new Breaker({ health: this.health, timeoutMs, probe: () => this.probe(), onRecovery });
  }

  /**
   * Rejects if the store is down, fails, or is silent for the timeout. No store can cancel a call, so `onOverdue` is
   * given one that was sent and may yet land.
   */
  async call<T>(send: (counters: Counters) => Promise<T>, onOverdue?: (call: Promise<T>) => void): Promise<T> {
    this.firstContact ??= this.watchdog
      .within(this.probe(), Math.max(FIRST_CONNECTION_MS, this.timeoutMs))
      .catch((error) => this.breaker.trip(describe(error)));
    await this.firstContact;
    if (this.breaker.cause) throw this.breaker.cause;

    const call = this.reach(send);
    try {
      return await this.watchdog.within(call);
    } catch (error) {
      this.breaker.trip(describe(error));
      onOverdue?.(call);
      throw error;
    }
  }

  private async reach<T>(send: (counters: Counters) => Promise<T>): Promise<T> {
    const obstacle = this.kind.obstacle?.();
    if (obstacle) throw new Error(obstacle);
    return send(this.counters);
  }

  private async probe(): Promise<void> {
    const { kind, options, isPrepared } = this;
    // A store that fails a probe may have come back empty.
    this.isPrepared = false;
    if (!isPrepared && !options.tableCreated && kind.prepare) {
      // Of processes that create one table at the same moment, all but one may fail.
      await kind.prepare(options).catch(() => kind.prepare?.(options));
    }
    await this.reach((counters) => counters.add(PROBE_KEY, 0, 1));
    this.isPrepared = true;
  }
}
