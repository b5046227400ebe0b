import { setTimeout } from 'node:timers';
import { ignore, inBackground } from '../base';
import type { Inspection } from '../limiter';
import { FleetHistory } from './fleet-history';
import { type History, Ledger } from './ledger';
import { onDecision } from './outcomes';

const SEND_AFTER_MS = 1000;

/** Records a limiter's decisions in the process, and adds them to the fleet's in the background. */
class Recorder {
  private readonly own = new Ledger();
  private readonly fleet: FleetHistory | undefined;
  private unsent = new Ledger();
  private isSendDue = false;

  constructor(private readonly limiter: Inspection) {
    const { history } = limiter.storage.control;
    this.fleet = history && new FleetHistory(history);
    onDecision(limiter, (outcome, { key }) => {
      const now = limiter.clock();
      this.own.add(outcome, key, now);
      if (!this.fleet) return;
      this.unsent.add(outcome, key, now);
      if (!this.isSendDue) inBackground(() => this.sendLater());
    });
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
    return { ...(await read(this.own)), source: 'process' };
  }

  private sendLater(): void {
    this.isSendDue = true;
    const send = (): void => {
      this.isSendDue = false;
      if (this.limiter.degraded) this.sendLater();
      else this.send().catch(ignore);
    };
    setTimeout(send, SEND_AFTER_MS).unref();
  }

  /** A write that fails is not repeated, since it may have arrived. */
  private async send(): Promise<void> {
    const { unsent } = this;
    this.unsent = new Ledger();
    await this.fleet?.add(unsent);
  }
}

const recorders = new WeakMap<Inspection, Recorder>();

/** Starts recording a limiter, once however many routers show it. */
export function recorderOf(limiter: Inspection): Recorder {
  const recorder = recorders.get(limiter) ?? new Recorder(limiter);
  recorders.set(limiter, recorder);
  return recorder;
}
