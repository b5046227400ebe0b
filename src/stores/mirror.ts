import concurrency from '../algorithms/concurrency';
import type { Algorithm, State } from '../algorithms/types';
import type { Clock, Operation, Outcome, Reader } from './contract';
import { MemoryStore } from './memory/memory-store';
import { emptyState, sameStates } from './operations';

/** The mirror has only a sketch of a log, in which most slots are lumped in with a later one. They are freed there. */
const mirroredSlots: Algorithm = {
  ...concurrency,
  refund: (state, check, now, admittedAt) => {
    if (admittedAt <= now - check.windowMs) return;
    const { entries } = state;
    let index = state.extra;
    while (index < state.size && (entries[index] < admittedAt || entries[index + 1] === 0)) index += 2;
    if (index < state.size) concurrency.refund(state, check, now, entries[index]);
  },
};

function forMirror(operation: Operation): Operation {
  if (operation.step !== 'refund') return operation;
  const checks = operation.checks.map((check) =>
    check.algorithm === concurrency ? { ...check, algorithm: mirroredSlots } : check,
  );
  return { ...operation, checks };
}

function copyState(from: State, to: State): void {
  to.at = from.at;
  to.used = from.used;
  to.extra = from.extra;
  to.bannedUntil = from.bannedUntil;
  to.entries = from.entries;
  to.size = from.size;
  to.waitMs = from.waitMs;
}

/** Each client's last known states in a shared store, from which the process carries on in an outage. */
export class Mirror {
  private readonly store: MemoryStore;
  /** The latest answer is stored only when it has to be, or when there is time, so that its caller does not wait. */
  private unstored: Operation | undefined = undefined;
  private readonly outcome: Outcome = { now: 0, states: [], fallback: undefined };

  constructor(clock: Clock, maxKeys: number) {
    this.store = new MemoryStore(clock, maxKeys);
  }

  note(operation: Operation, { states, now }: Outcome): void {
    // The next answer for a hot key replaces the last.
    if (this.unstored !== undefined && !sameStates(this.unstored, operation)) this.catchUp();
    const kept = this.outcome.states;
    for (let i = 0; i < operation.checks.length; i++) {
      if (i === kept.length) kept.push(emptyState());
      copyState(states[i], kept[i]);
    }
    this.outcome.now = now;
    this.unstored = operation;
  }

  catchUp(): void {
    if (this.unstored === undefined) return;
    this.store.copy(this.unstored, this.outcome);
    this.unstored = undefined;
  }

  run<Result>(operation: Operation, read: Reader<Operation, Result>): Result {
    this.catchUp();
    return this.store.run(forMirror(operation), read);
  }

  clear(): Promise<void> {
    this.unstored = undefined;
    return this.store.clear();
  }
}
