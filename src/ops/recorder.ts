import { setTimeout } from 'node:timers';
import { ignore, inBackground } from '../base';
import type { Inspection, InternalDecision } from '../limiter';
import { FleetHistory } from './fleet-history';
import { type History, Ledger } from './ledger';
import { type Outcome, onDecision } from './outcomes';
import { noteQuotas } from './quotas';
import { noteLinks, refusalText } from './refusals';
import type { Change } from './reports';

const SEND_AFTER_MS = 1000;

/** Records a limiter's decisions and changes in the process, and adds them to the fleet's in the background. */
class Recorder {
  private readonly own = new Ledger();
  private readonly fleet: FleetHistory | undefined;
  /** The only one that a request writes to. With a fleet, it is emptied into the other two each second. */
  private latest: Ledger;
  private unsent = new Ledger();
  private isSendDue = false;
  /** Keeps the changes of one millisecond in order. */
  private lastChange = 0;

  constructor(private readonly limiter: Inspection) {
    const { history } = limiter.storage.control;
    this.fleet = history && new FleetHistory(history);
    this.latest = this.fleet ? new Ledger() : this.own;
    onDecision(limiter, (outcome, decision) => this.addDecision(outcome, decision as InternalDecision));
  }

  /** It never rejects. */
  async addChange(change: Omit<Change, 'at'>): Promise<void> {
    const at = this.limiter.clock();
    this.lastChange = Math.max(at, this.lastChange + 0.01);
    this.latest.lists.changes.set(JSON.stringify({ at, ...change }), this.lastChange);
    if (!this.limiter.degraded) await this.send().catch(ignore);
    this.sendLater();
  }

  /** Reads the fleet's history if there is one to be had, and otherwise this process's. */
  async read<T>(read: (history: History) => Promise<T>): Promise<T & { source: 'fleet' | 'process' }> {
    if (this.fleet && !this.limiter.degraded) {
      try {
        await this.send();
        return { ...(await read(this.fleet)), source: 'fleet' };
      } catch {
        // An outage is when an operator most needs figures, and `source` tells whose they are.
      }
    }
    this.gather();
    return { ...(await read(this.own)), source: 'process' };
  }

  private addDecision(outcome: Outcome, decision: InternalDecision): void {
    const now = this.limiter.clock();
    this.latest.add(outcome, decision.key, now);
    noteQuotas(decision, now, this.latest.lists.quotas);
    this.sendLater();
    if (decision.allowed) return;
    this.latest.lists.refusals.set(refusalText(this.limiter, decision), now);
    noteLinks(this.limiter, decision);
  }

  private gather(): void {
    if (!this.fleet) return;
    this.own.absorb(this.latest);
    this.unsent.absorb(this.latest);
    this.latest = new Ledger();
  }

  private sendLater(): void {
    if (this.isSendDue || !this.fleet) return;
    this.isSendDue = true;
    const send = (): void => {
      this.isSendDue = false;
      if (this.limiter.degraded) this.sendLater();
      else this.send().catch(ignore);
    };
    inBackground(() => setTimeout(send, SEND_AFTER_MS).unref());
  }

  /** Counts that fail are not sent again, since they may have arrived. A change can be written twice with no harm. */
  private async send(): Promise<void> {
    this.gather();
    const { unsent } = this;
    this.unsent = new Ledger();
    try {
      await this.fleet?.add(unsent);
    } catch (error) {
      for (const entry of unsent.lists.changes.top()) this.unsent.lists.changes.set(...entry);
      throw error;
    }
  }
}

const recorders = new WeakMap<Inspection, Recorder>();

/** Starts recording a limiter, once however many routers show it. */
export function recorderOf(limiter: Inspection): Recorder {
  const recorder = recorders.get(limiter) ?? new Recorder(limiter);
  recorders.set(limiter, recorder);
  return recorder;
}
