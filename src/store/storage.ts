import type { Health } from './connection';
import type { LateChangeListener, SharedStore, Store, StoreContext } from './contract';
import type { Held } from './delivery';
import type { OverrideStore } from './overrides';
import type { Records } from './records';

/** Where a limiter keeps its counts and all else. */
export interface Storage {
  store: Store;
  overrides: OverrideStore;
  /** Loads them on the first call, since a plain limiter keeps none. */
  records(): Records;
  /** A ban or an override cannot reach other processes through it, and it cannot list its counts. */
  holdsOnlyCounts: boolean;
  /** Undefined in memory. */
  health?: Health;
  /** Asks the store for a sign of life, so that `health` is right though no request has come. */
  ping?(): Promise<unknown>;
  /** Replaces the listener for that purpose. Limiters of one name share a storage, and an alert must fire in only one of them. */
  onLateChange?(purpose: 'alerts' | 'history', listener: LateChangeListener): void;
  /** Whether it has been closed, so that what it holds for a shared store will never be sent. */
  isClosed?(): boolean;
  /** Sends a shared store what it has yet to hear of. */
  flush(): Promise<unknown>;
  close(): Promise<void>;
}

/** What a storage keeps beside its counts. */
export interface Extras extends Pick<Storage, 'overrides' | 'records'> {
  /** The records that wait to be written. */
  held?: Held;
}

/** One limiter's part of a shared store. */
export interface SharedAccess extends Pick<Storage, 'ping'> {
  store: SharedStore;
  health: Health;
  /** Left out by a store that holds only counts. */
  extras?: Extras;
  /** Waits until the app's own client tries to connect again, if it is pausing between attempts. */
  nextAttempt?(): Promise<void>;
  release(): void;
}

/** A store other than ours, as `flexibleStore` makes. */
export interface StoreProvider {
  open(context: StoreContext): SharedAccess;
}

export type StorageOwner = Pick<StoreContext, 'name' | 'states' | 'clock'>;
