import { ignore } from '../../base/maybe';
import type { Caller, Operation, Outcome } from '../contract';
import type { Call } from './batch';
import type { KnownRefusals } from './known-refusals';
import { mergedTags, type Tags } from './placement';

/** A call on its way to Redis, and whom to tell. */
export interface Job extends Call {
  tags: Tags;
  caller: Caller;
  /** To be told of the answer, and to be asked for it if the job has waited its turn. */
  refusals: KnownRefusals | undefined;
  /** Its caller has been told that Redis did not answer. */
  abandoned: boolean;
  /** Redis has once refused the company that it was sent in. */
  regrouped: boolean;
  /** It has one key and must travel with no other, not even a receipt, since its slot is on the move. */
  alone: boolean;
}

const NOBODY: Caller = { resolve: ignore, reject: ignore };

/** A job for some of the keys of another. */
export function jobForPart(whole: Job, operation: Operation, indexes: number[], caller = NOBODY): Job {
  const keys = indexes.map((index) => whole.keys[index]);
  const { tags: all } = whole;
  const tags = typeof all === 'number' ? all : mergedTags(indexes.map((index) => all[index]));
  return { ...whole, operation, keys, tags, caller, refusals: undefined, abandoned: false };
}

/** A question is of no use once its caller has gone on without the answer. A change must still arrive. */
export function mustArrive({ operation: { step } }: Job): boolean {
  return step !== 'consume' && step !== 'peek';
}

export function answer(job: Job, outcome: Outcome): void {
  job.refusals?.learn(job.operation, outcome);
  job.caller.resolve(outcome);
}

/** Answers the caller, if the answer has become known in the process while the job waited its turn. */
export function answerIfKnown({ refusals, operation, caller }: Job): boolean {
  const outcome = refusals?.recall(operation);
  if (outcome) caller.resolve(outcome);
  return outcome !== undefined;
}

export function abandon(job: Job, cause: Error): void {
  job.abandoned = true;
  job.caller.reject(cause);
}
