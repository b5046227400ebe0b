import { groupBy, ignore } from '../../../base';
import type { Operation } from '../../../config';
import type { NoAnswer, Result } from '../../contract';
import { withLastResets } from '../../last-resets';
import { chargedIndexes, partOf, undoOf } from '../../operations';
import type { SplittingStore } from '../../splitting';

/** Requests and operators each have this much room, so that logins in a long outage cannot crowd out a ban. */
const MOST_HELD = 100_000;

/** A change that the store has yet to take. */
interface Held {
  operation: Operation;
  /** It was sent, and may have run. Until that is known it is neither sent again nor dropped. */
  isInDoubt: boolean;
}

/** The change as one that was made at `now`, whenever it is delivered. */
export function dated(operation: Operation, now: number): Operation {
  const { step, checks, madeAt = now } = operation;
  if (step === 'reset' || step === 'ban' || step === 'unban' || step === 'mark') return { ...operation, madeAt };
  if (step !== 'charge' || checks[0].algorithm.kind !== 'concurrency') return operation;
  // The release of a slot looks for it at the time of its renewal.
  return { ...operation, checks: checks.map((check) => ({ ...check, admittedAt: check.admittedAt ?? now })) };
}

/**
 * Sees that each operation takes effect on a shared store once, whatever fails. A `consume` that goes unanswered ends
 * up uncharged. Any other change is held, and delivered in order when the store is back.
 */
export class Outbox {
  /** By client, oldest first. */
  readonly held = new Map<string, Held[]>();
  /** How many changes have been dropped for lack of room. */
  dropped = 0;
  private ofRequests = 0;
  private ofOperators = 0;

  constructor(
    private readonly store: SplittingStore,
    /** Hears the result of each change that nobody was waiting for. */
    private readonly onDelivered: (operation: Operation, result: Result) => void,
    /** Hears of the first change that is dropped for lack of room. */
    private readonly onFull: () => void,
  ) {}

  /** An operator's change is never dropped, so it must be refused before it is made. */
  get isFullForOperators(): boolean {
    return this.ofOperators >= MOST_HELD;
  }

  /**
   * The clients that have changes, those of operators first. Behind 50,000 logins, a ban would reach the store seconds after its
   * record in the list of bans, and a process that read the list meanwhile would drop the record as lifted.
   */
  clients(): string[] {
    const byUrgency = groupBy(this.held, ([, held]) => held.some(({ operation }) => operation.isByOperator));
    return [true, false].flatMap((isUrgent) => byUrgency.get(isUrgent) ?? []).map(([client]) => client);
  }

  /** Sends a change that nobody waits for: now if the store is up, and otherwise when it is back. */
  post(operation: Operation): void {
    this.hold(operation, false);
    for (const client of operation.clients) this.deliver(client);
  }

  /** Sends what is held for a client, if its part of the store is up. The promises never reject. */
  deliver(client: string): Promise<unknown>[] {
    const held = this.held.get(client);
    if (!held || !this.store.shared.isUp(client)) return [];
    const ready = held.filter(({ isInDoubt }) => !isInDoubt);
    this.remove(client, ready);
    return ready.map(({ operation }) => this.send(operation));
  }

  /** Sends a change to a store that is up. It never rejects. */
  private async send(operation: Operation): Promise<void> {
    try {
      this.onDelivered(operation, await this.store.run(operation, this.takeOver));
    } catch {
      // Either it is held again, or the user's clock threw, which requests report.
    }
  }

  clear(): void {
    this.held.clear();
    this.ofRequests = 0;
    this.ofOperators = 0;
    this.dropped = 0;
  }

  /** Sees to a step that went unanswered at `now`: it undoes a `consume` that turns out to have run, and holds a change. */
  readonly takeOver = (
    operation: Operation,
    { lateResult, presumedRun }: NoAnswer,
    now = this.store.shared.clock(),
  ): void => {
    if (presumedRun.length > 0) return;
    void lateResult?.then((result) => result && this.redateResets(operation, result.now));
    if (operation.step === 'consume') void lateResult?.then((result) => result && this.undo(operation, result));
    else if (operation.step !== 'peek') this.holdInDoubt(operation, lateResult, now);
  };

  /** The operation ran late, at `ranAt`. A reset or an unban that has been made since must not look older than that. */
  private redateResets({ clients }: Operation, ranAt: number): void {
    for (const held of clients.flatMap((client) => this.held.get(client) ?? [])) {
      const { step, madeAt = ranAt } = held.operation;
      if ((step === 'reset' || step === 'unban') && madeAt < ranAt)
        held.operation = { ...held.operation, madeAt: ranAt };
    }
  }

  /** The request was answered without the store, so what the store charged for it must not stand. */
  private undo(operation: Operation, result: Result): void {
    const charged = chargedIndexes(operation, result);
    if (charged.length > 0) this.post(withLastResets(undoOf(operation, result, charged)));
  }

  private holdInDoubt(operation: Operation, lateResult: NoAnswer['lateResult'], now: number): void {
    const parts = this.hold(dated(operation, now), lateResult !== undefined);
    const [{ algorithm, admittedAt }] = operation.checks;
    const isRenewal = operation.step === 'charge' && algorithm.kind === 'concurrency' && admittedAt === undefined;
    lateResult
      ?.then((result) => {
        for (const part of parts) {
          const [client] = part.operation.clients;
          part.isInDoubt = false;
          if (result && !isRenewal) this.remove(client, [part]);
          else this.deliver(client);
        }
        // A slot's renewal that ran late is stored under Redis' time, but its release will look under ours and free
        // nothing. So the renewal is delivered again with our time, and the late one is taken back.
        if (result && isRenewal) this.undo(operation, result);
        if (result) this.onDelivered(operation, result);
      })
      .catch(ignore);
  }

  private hold(operation: Operation, isInDoubt: boolean): Held[] {
    const byClient = groupBy(operation.clients.keys(), (index) => operation.clients[index]);
    return [...byClient].flatMap(([client, indexes]) => {
      if (!operation.isByOperator && this.ofRequests >= MOST_HELD) {
        if (this.dropped++ === 0) this.onFull();
        return [];
      }
      const part = { operation: partOf(operation, indexes), isInDoubt };
      if (!this.held.get(client)?.push(part)) this.held.set(client, [part]);
      this.count(part, 1);
      return [part];
    });
  }

  private count({ operation }: Held, change: 1 | -1): void {
    if (operation.isByOperator) this.ofOperators += change;
    else this.ofRequests += change;
  }

  private remove(client: string, parts: Held[]): void {
    const held = this.held.get(client) ?? [];
    const gone = new Set(parts);
    const left = held.filter((part) => !gone.has(part));
    for (const part of held) if (gone.has(part)) this.count(part, -1);
    if (left.length > 0) this.held.set(client, left);
    else this.held.delete(client);
  }
}
