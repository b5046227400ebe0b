import type { StepName } from '../algorithms/steps';
import type { Check, State } from '../algorithms/types';
import type { Maybe } from '../base/maybe';
import type { Health } from './health';

export type Clock = () => number;

export type Fallback = 'local' | 'allow' | 'deny';

export interface StoreCheck extends Check {
  /** Names the count within its limiter. Checks with the same counter and client share a state. */
  counter: string;
}

/**
 * One atomic step over the states of one request: `checks[i]` applies to `clients[i]`. No counter comes twice.
 * A store may keep it, so it is not changed once it has been run.
 */
export interface Operation<C extends StoreCheck = StoreCheck> {
  step: StepName;
  checks: C[];
  clients: string[];
}

export interface Outcome {
  /** The time by the clock that decided. */
  now: number;
  /** The states after the step. */
  states: State[];
  /** Set when the shared store could not answer. Under `'allow'` and `'deny'` nothing was charged. */
  fallback: Fallback | undefined;
}

/** Takes what it needs from an outcome, which a store may reuse as soon as this returns. `snapshot` takes it all. */
export type Reader<O extends Operation, Result> = (operation: O, outcome: Outcome) => Result;

/** The counts of one limiter. */
export interface Store {
  /** Outcomes are read in the order of the steps that made them. A reader must not run another step. */
  run<O extends Operation, Result>(operation: O, read: Reader<O, Result>): Maybe<Result>;
  /** Forgets every client. */
  clear(): Promise<void>;
  close(): Promise<void>;
}

/** Whom a shared store tells. It is no promise, so that a decision costs one promise however many layers it passes. */
export interface Caller {
  /** The outcome is good only during the call. */
  resolve(outcome: Outcome): void;
  reject(error: Error): void;
}

/**
 * A store across a network. It rejects when no answer comes in time. A `consume` that was rejected ends up uncharged;
 * any other step that was rejected is still delivered, once, when the store is back.
 */
export interface SharedStore extends Omit<Store, 'run'> {
  readonly health: Health;
  /** The outcome, if it is known without asking. */
  recall?(operation: Operation): Outcome | undefined;
  submit(operation: Operation, caller: Caller): void;
  /** False while `submit` would reject at once for this client. */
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
