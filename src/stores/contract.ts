import type { StepName } from '../algorithms';
import type { Check, State } from '../algorithms/types';
import type { Maybe } from '../base/maybe';
import type { Health } from './health';

export type Clock = () => number;

export type Fallback = 'local' | 'allow' | 'deny';

export interface StoreCheck extends Check {
  /** Names the count within its limiter. Checks with the same counter and client share a state. */
  counter: string;
}

/** One atomic step over the states of one request: `checks[i]` applies to `clients[i]`. No counter comes twice. */
export interface Operation<C extends StoreCheck = StoreCheck> {
  step: StepName;
  checks: C[];
  clients: string[];
}

export interface Outcome {
  /** The time by the clock that decided. */
  now: number;
  /** The states after the step. When `run` answers at once, they are good only until its next call. */
  states: State[];
  /** Set when the shared store could not answer. Under `'allow'` and `'deny'` nothing was charged. */
  fallback: Fallback | undefined;
}

/** The counts of one limiter. */
export interface Store {
  run(operation: Operation): Maybe<Outcome>;
  /** Forgets every client. */
  clear(): Promise<void>;
  close(): Promise<void>;
}

/**
 * A store across a network. `run` rejects when no answer comes in time. A `consume` that was rejected ends up
 * uncharged; any other step that was rejected is still delivered, once, when the store is back.
 */
export interface SharedStore extends Store {
  readonly health: Health;
  /** False while `run` would reject at once for this client. */
  isUp(client: string): boolean;
}

export interface StoreContext {
  /** The limiter's name. */
  name: string;
  prefix: string;
  timeoutMs: number;
  /** The user's clock, which then rules the store's. */
  clock: Clock | undefined;
  prefetch: boolean;
  /** Every check that the limiter can ask for, so that a store can refuse at construction what it cannot do. */
  checks: StoreCheck[];
}

/** A store other than ours, as `flexibleStore` makes. Its insides are not part of the public API. */
export interface StoreProvider {
  open(context: StoreContext): SharedStore;
}
