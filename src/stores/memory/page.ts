import type { State } from '../../algorithms/types';
import { NO_ENTRIES } from '../operations';

export const PAGE_BITS = 9;
export const PAGE_SIZE = 1 << PAGE_BITS;

const FIELDS = 3;
/** Makes up for a 32-bit float's rounding, so that nothing is forgotten early. */
const ROUND_UP = 1 + 2 ** -22;

/** The states of up to `PAGE_SIZE` clients, in flat arrays: as objects they would take three times the memory. */
export class Page {
  readonly clients: (string | undefined)[] = new Array(PAGE_SIZE).fill(undefined);
  /** For eviction: the table's epoch when each client was last seen, plus any credit. It wraps round. */
  readonly lastSeen = new Uint16Array(PAGE_SIZE);
  count = 0;
  /** No state here expires before this. */
  earliestExpiry = Infinity;
  private readonly numbers = new Float64Array(PAGE_SIZE * FIELDS);
  /** From a state's `at` to its expiry. */
  private readonly lifetimes = new Float32Array(PAGE_SIZE);
  private logs: (number[] | undefined)[] | undefined = undefined;
  private bans: Map<number, number> | undefined = undefined;
  private firstVacant = 0;

  /** Gives `client` a row. The page must not be full. */
  occupy(client: string): number {
    const row = this.clients.indexOf(undefined, this.firstVacant);
    this.firstVacant = row + 1;
    this.clients[row] = client;
    this.count++;
    return row;
  }

  vacate(row: number): void {
    this.clients[row] = undefined;
    if (this.logs) this.logs[row] = undefined;
    this.bans?.delete(row);
    this.firstVacant = Math.min(this.firstVacant, row);
    this.count--;
  }

  expiry(row: number): number {
    return Math.floor(this.numbers[row * FIELDS] + this.lifetimes[row]);
  }

  read(row: number, state: State): void {
    state.at = this.numbers[row * FIELDS];
    state.used = this.numbers[row * FIELDS + 1];
    state.extra = this.numbers[row * FIELDS + 2];
    state.bannedUntil = this.bans === undefined ? 0 : (this.bans.get(row) ?? 0);
    state.entries = this.logs === undefined ? NO_ENTRIES : (this.logs[row] as number[]);
    state.size = state.entries.length;
  }

  write(row: number, state: State, expiry: number): void {
    if (state.entries !== NO_ENTRIES) this.writeLog(row, state);
    if (state.bannedUntil > 0 || this.bans !== undefined) this.writeBan(row, state);
    this.numbers[row * FIELDS] = state.at;
    this.numbers[row * FIELDS + 1] = state.used;
    this.numbers[row * FIELDS + 2] = state.extra;
    this.lifetimes[row] = (expiry - state.at) * ROUND_UP;
    if (expiry < this.earliestExpiry) this.earliestExpiry = expiry;
  }

  private writeLog(row: number, state: State): void {
    const { entries } = state;
    if (entries.length > state.size) entries.length = state.size;
    // Only once half of the log is out of view, so that the copying costs each request a constant.
    if (state.extra > 0 && state.extra * 2 >= state.size) {
      state.entries = entries.slice(state.extra);
      state.size -= state.extra;
      state.extra = 0;
    }
    this.logs ??= new Array(PAGE_SIZE).fill(undefined);
    this.logs[row] = state.entries;
  }

  private writeBan(row: number, { bannedUntil }: State): void {
    this.bans ??= new Map();
    if (bannedUntil > 0) this.bans.set(row, bannedUntil);
    else this.bans.delete(row);
  }
}
