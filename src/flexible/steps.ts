import { runStep, type StepName } from '../algorithms/steps';
import type { State } from '../algorithms/types';
import { ignore } from '../base/maybe';
import type { Outcome, StoreCheck } from '../stores/contract';
import { emptyState } from '../stores/operations';
import { type Reading, type Tally, wasOpenAt } from './tally';

/** Has a step run when the store is up: at once, if it is. By default, the one that has just failed. */
export type Defer = (step?: StepName, checks?: StoreCheck[]) => void;

/** Runs one step for all the checks that wait on one tally, and gives an outcome for each. */
type BatchStep = (tally: Tally, checks: StoreCheck[], defer: Defer) => Promise<Outcome[]>;

function total(checks: StoreCheck[]): number {
  return checks.reduce((sum, check) => sum + check.cost, 0);
}

/** Decides each check in turn, from a count of `used`. */
function decide(step: StepName, checks: StoreCheck[], { now, at }: Reading, used: number): Outcome[] {
  let count = Math.max(0, used);
  return checks.map((check) => {
    const state: State = { ...emptyState(), at, used: count };
    runStep(step, [check], [state], now);
    count = state.used;
    // The store's window opened when it did, even if all that it counted was given back.
    return { now, states: [{ ...state, at, admittedAt: at }], fallback: undefined };
  });
}

/** The outcomes of an amendment, which asks for nothing and so is never told to wait. */
function report(checks: StoreCheck[], reading: Reading): Outcome[] {
  const outcomes = decide('peek', checks, reading, reading.used);
  for (const { states } of outcomes) states[0].waitMs = 0;
  return outcomes;
}

function charged(outcome: Outcome): boolean {
  return outcome.states[0].changed;
}

/** Reads first, so that a refusal writes nothing. What the store then answers to the addition is what decides. */
const consumeAll: BatchStep = async (tally, checks, defer) => {
  const before = await tally.read();
  const outcomes = decide('consume', checks, before, before.used);
  const hopeful = checks.filter((_, index) => charged(outcomes[index]));
  if (hopeful.length === 0) return outcomes;

  const added = total(hopeful);
  // The fallback has decided these by the time that an overdue addition lands.
  const undo = (late: Reading): void => defer('refund', [{ ...hopeful[0], cost: added, admittedAt: late.at }]);
  const after = await tally.add(added, (call) => void call.then(undo, ignore));
  const finals = decide('consume', hopeful, after, after.used - added);
  // Another process got there between the two calls.
  await tally.giveBack(total(hopeful.filter((_, index) => !charged(finals[index]))), after);
  let next = 0;
  return outcomes.map((outcome) => (charged(outcome) ? finals[next++] : outcome));
};

const peekAll: BatchStep = async (tally, checks) => {
  const reading = await tally.read();
  return decide('peek', checks, reading, reading.used);
};

function orRetry<T>(call: Promise<T>, retryLater: () => void): Promise<T> {
  call.catch(() => retryLater());
  return call;
}

const chargeAll: BatchStep = async (tally, checks, defer) => {
  const before = await orRetry(tally.read(), defer);
  const ageOf = (check: StoreCheck): number => Math.max(0, before.now - (check.admittedAt ?? before.now));
  const current = checks.filter((check) => ageOf(check) < check.windowMs);
  // Past twice the largest limit a count could overflow, and no refunds can bring it back under a limit.
  const amount = Math.min(total(current), 2 * tally.kind.mostLimit - before.used);
  if (amount <= 0) return report(checks, before);

  let overdue: Promise<unknown> | undefined;
  const ageMs = current.reduce((least, check) => Math.min(least, ageOf(check)), Infinity);
  const onOverdue = (call: Promise<unknown>): void => {
    overdue = call;
  };
  const after = await orRetry(tally.add(amount, onOverdue, ageMs), () =>
    overdue ? overdue.catch(() => defer()) : defer(),
  );
  return report(checks, after);
};

const refundAll: BatchStep = async (tally, checks, defer) => {
  const before = await orRetry(tally.read(), defer);
  const owed = total(checks.filter((check) => wasOpenAt(before, check.admittedAt as number)));
  return report(checks, await tally.giveBack(Math.min(owed, before.used), before));
};

export const BATCH_STEPS: Record<StepName, BatchStep> = {
  consume: consumeAll,
  peek: peekAll,
  charge: chargeAll,
  refund: refundAll,
  reset: async (tally, checks, defer) => report(checks, await orRetry(tally.remove(), defer)),
  // Only ever to lift a ban, and these stores hold none.
  ban: peekAll,
};
