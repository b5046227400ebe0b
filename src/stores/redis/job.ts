import { ignore } from '../../base/maybe';
import type { Operation, Outcome } from '../contract';
import type { Call } from './batch';

/** A call on its way to Redis, and whom to tell. */
export interface Job extends Call {
  /** The hash tag of each key. */
  tags: number[];
  resolve(outcome: Outcome): void;
  reject(error: Error): void;
  /** Answers the caller, if the answer has become known in the process while the job waited its turn. */
  resolveIfKnown?(): boolean;
  /** Its caller has been told that Redis did not answer. */
  abandoned: boolean;
  /** Redis has once refused the company that it was sent in. */
  regrouped: boolean;
  /** It has one key and must travel with no other, not even a receipt, since its slot is on the move. */
  alone: boolean;
}

/** A job for some of the keys of another, which nobody waits for until its `resolve` and `reject` are set. */
export function jobForPart(whole: Job, operation: Operation, indexes: number[]): Job {
  const keys = indexes.map((index) => whole.keys[index]);
  const tags = indexes.map((index) => whole.tags[index]);
  return {
    ...whole,
    operation,
    keys,
    tags,
    resolve: ignore,
    reject: ignore,
    resolveIfKnown: undefined,
    abandoned: false,
  };
}

/** A question is of no use once its caller has gone on without the answer. A change must still arrive. */
export function mustArrive({ operation: { step } }: Job): boolean {
  return step !== 'consume' && step !== 'peek';
}

export function abandon(job: Job, cause: Error): void {
  job.abandoned = true;
  job.reject(cause);
}
