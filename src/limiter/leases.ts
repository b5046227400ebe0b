import { clearInterval, setInterval } from 'node:timers';
import { after, ignore, type Maybe } from '../base/maybe';
import { LEASE_MS } from '../policy/rule';
import type { Clock, Operation, Store } from '../stores/contract';
import { undoOf } from '../stores/operations';

/** Two renewals in a row can fail before a slot is lost. */
const RENEW_AFTER_MS = LEASE_MS / 4;

export interface Lease {
  /** The refund that frees its slots. Each renewal replaces it. */
  undo: Maybe<Operation>;
}

/** Keeps the concurrency slots of this process's requests from expiring. */
export class Leases {
  private readonly held = new Set<Lease>();
  private timer: NodeJS.Timeout | undefined;
  private renewedAt = 0;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
  ) {}

  get isEmpty(): boolean {
    return this.held.size === 0;
  }

  hold(undo: Operation): Lease {
    if (this.isEmpty) this.renewedAt = this.clock();
    const lease = { undo };
    this.held.add(lease);
    this.timer ??= setInterval(() => void this.tick().catch(ignore), RENEW_AFTER_MS / 3).unref();
    return lease;
  }

  async release(lease: Lease): Promise<void> {
    if (this.held.delete(lease)) await after(lease.undo, (undo) => this.store.run(undo, ignore));
  }

  /** Also called before each decision, so that neither a stalled process nor a test's clock outruns the timer. */
  renewIfDue(): void {
    const now = this.clock();
    if (Math.abs(now - this.renewedAt) < RENEW_AFTER_MS) return;
    this.renewedAt = now;
    for (const lease of this.held) {
      const renewed = after(lease.undo, (undo) => this.renew(undo));
      lease.undo = renewed;
      if (!(renewed instanceof Promise)) continue;
      renewed.then((undo) => {
        if (lease.undo === renewed) lease.undo = undo;
      }, ignore);
    }
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.held, (lease) => this.release(lease)));
  }

  /** The new entry goes in before the old comes out, so the slot is never free. */
  private renew(undo: Operation): Maybe<Operation> {
    const checks = undo.checks.map((check) => ({ ...check, admittedAt: undefined }));
    const charge: Operation = { step: 'charge', checks, clients: undo.clients };
    const renewed = this.store.run(charge, (_, outcome) => undoOf(charge, outcome, [...checks.keys()]));
    void this.store.run(undo, ignore);
    return renewed;
  }

  private async tick(): Promise<void> {
    if (!this.isEmpty) return this.renewIfDue();
    clearInterval(this.timer);
    this.timer = undefined;
  }
}
