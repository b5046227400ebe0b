import { setTimeout } from 'node:timers';
import type { Clock } from '../contract';
import type { Table } from './table';

const REST_MS = 2000;
/** About a millisecond's work. */
const CLIENTS_PER_TURN = 2000;

/** Frees a table's expired clients in the background, for as long as anything else holds the table. */
export function sweep(table: WeakRef<Table>, clock: Clock, delayMs = REST_MS): void {
  setTimeout(() => {
    const held = table.deref();
    if (!held) return;
    let freed = 0;
    try {
      freed = held.expire(clock(), CLIENTS_PER_TURN);
    } catch {
      // The user's clock threw. Requests report that; a timer could only crash the process.
    }
    sweep(table, clock, freed >= CLIENTS_PER_TURN ? 1 : REST_MS);
  }, delayMs).unref();
}
