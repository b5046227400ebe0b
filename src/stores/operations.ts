import type { State } from '../algorithms/types';
import type { Caller, Operation, Outcome, StoreCheck } from './contract';

/** For the states of algorithms that keep no log. Nothing writes to it. */
export const NO_ENTRIES: number[] = [];

export function emptyState(): State {
  return { at: 0, used: 0, extra: 0, bannedUntil: 0, entries: NO_ENTRIES, size: 0, free: 0, waitMs: 0, changed: false };
}

/** An outcome to keep. */
export function snapshot({ checks }: Operation, outcome: Outcome): Outcome {
  return { ...outcome, states: checks.map((_, index) => ({ ...outcome.states[index] })) };
}

/** The outcome that `submit` has a shared store give, for where a promise and a copy cost nothing that matters. */
export function outcomeOf(operation: Operation, submit: (caller: Caller) => void): Promise<Outcome> {
  return new Promise((resolve, reject) =>
    submit({ resolve: (outcome) => resolve(snapshot(operation, outcome)), reject }),
  );
}

export function hasOneClient({ clients }: Operation): boolean {
  for (let i = 1; i < clients.length; i++) if (clients[i] !== clients[0]) return false;
  return true;
}

/** Whether two operations have the same checks, for the same clients. */
export function sameStates(one: Operation, other: Operation): boolean {
  if (one.checks !== other.checks) return false;
  for (let i = 0; i < one.clients.length; i++) if (one.clients[i] !== other.clients[i]) return false;
  return true;
}

/** The index of the enforced check with the longest wait, if any objected. */
export function refusingIndex({ checks }: Operation, { states }: Outcome): number | undefined {
  let refusing: number | undefined;
  for (let i = 0; i < checks.length; i++) {
    if (!checks[i].shadow && states[i].waitMs > (refusing === undefined ? 0 : states[refusing].waitMs)) refusing = i;
  }
  return refusing;
}

/** The time by which a refund finds a charge: now, unless the state is ahead of a clock that stepped back. */
export function admissionTime(state: State, now: number): number {
  return state.admittedAt ?? Math.max(now, state.at);
}

/** The indexes of the checks that an operation added to. */
export function chargedIndexes(operation: Operation, outcome: Outcome): number[] {
  const { step, checks } = operation;
  if ((step !== 'consume' && step !== 'charge') || refusingIndex(operation, outcome) !== undefined) return [];
  const charged: number[] = [];
  for (let i = 0; i < checks.length; i++) if (checks[i].cost > 0 && outcome.states[i].waitMs === 0) charged.push(i);
  return charged;
}

export function partOf<C extends StoreCheck>({ step, checks, clients }: Operation<C>, indexes: number[]): Operation<C> {
  return { step, checks: indexes.map((index) => checks[index]), clients: indexes.map((index) => clients[index]) };
}

/** The check for a refund, or a further charge, of `cost`, after `charged` was. */
export function amendmentOf<C extends StoreCheck>(charged: C, cost: number, admittedAt: number | undefined): C {
  const check = { ...charged };
  check.cost = cost;
  check.reserved = charged.cost;
  check.admittedAt = admittedAt;
  return check;
}

/** The refund of all that the checks at `indexes` were charged. */
export function undoOf<C extends StoreCheck>(
  { checks, clients }: Operation<C>,
  { states, now }: Outcome,
  indexes: number[],
): Operation<C> {
  return {
    step: 'refund',
    checks: indexes.map((index) => amendmentOf(checks[index], checks[index].cost, admissionTime(states[index], now))),
    clients: indexes.map((index) => clients[index]),
  };
}
