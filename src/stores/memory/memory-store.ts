import { runStep } from '../../algorithms/steps';
import type { State } from '../../algorithms/types';
import type { Clock, Operation, Outcome, Reader, Store } from '../contract';
import { emptyState } from '../operations';
import { sweep } from './sweeper';
import { Table } from './table';

/** By counter. Stores that are given the same tables share their counts. */
export type Tables = Map<string, Table>;

/** Counts in the process. It answers at once, so each step is atomic. */
export class MemoryStore implements Store {
  // Reused from one operation to the next.
  private readonly states: State[] = [];
  private readonly sources: Table[] = [];
  private readonly slots: (number | undefined)[] = [];

  constructor(
    private readonly clock: Clock,
    private readonly maxKeys: number,
    private readonly tables: Tables = new Map(),
  ) {}

  run<O extends Operation, Result>(operation: O, read: Reader<O, Result>): Result {
    const { step, checks, clients } = operation;
    const { states, sources, slots } = this;
    const now = this.clock();
    for (let i = 0; i < checks.length; i++) {
      if (i === states.length) states.push(emptyState());
      const table = this.table(checks[i].counter);
      sources[i] = table;
      slots[i] = table.find(clients[i]);
      table.load(slots[i], states[i], checks[i]);
    }
    runStep(step, checks, states, now);
    for (let i = 0; i < checks.length; i++) {
      const slot = slots[i];
      if (states[i].changed) sources[i].save(slot, clients[i], states[i], checks[i], now);
      else if (slot !== undefined && states[i].waitMs > 0) sources[i].noteRefusal(slot);
    }
    return read(operation, { now, states, fallback: undefined });
  }

  /** Takes on the states that another store answered with. */
  copy({ checks, clients }: Operation, { states, now }: Outcome): void {
    for (let i = 0; i < checks.length; i++) {
      const table = this.table(checks[i].counter);
      table.save(table.find(clients[i]), clients[i], states[i], checks[i], now);
    }
  }

  async clear(): Promise<void> {
    this.tables.clear();
    this.sources.length = 0;
  }

  async close(): Promise<void> {}

  private table(counter: string): Table {
    return this.tables.get(counter) ?? this.addTable(counter);
  }

  private addTable(counter: string): Table {
    const table = new Table(this.maxKeys);
    this.tables.set(counter, table);
    sweep(new WeakRef(table), this.clock);
    return table;
  }
}
