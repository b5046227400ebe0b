import * as v from 'valibot';
import { WeirError } from '../base/errors';
import type { Question } from '../policy/rule-set';
import { optionsObject } from '../policy/validate';
import { count, durationOrZero, reading } from '../policy/values';
import type { Engine } from './engine';
import { pause } from './pause';
import type { Decision } from './types';

/** Thrown by `acquire` and `wrap` when the wait would be longer than `maxWait`, or could never end. */
export class RateLimitExceeded extends WeirError {
  override readonly name = 'RateLimitExceeded';

  constructor(readonly decision: Decision) {
    const advice = Number.isFinite(decision.retryAfterMs)
      ? `Try again in ${decision.retryAfterMs} ms`
      : 'Waiting cannot help';
    super('WEIR_RATE_LIMIT_EXCEEDED', `the limit ${JSON.stringify(decision.rule)} was exceeded. ${advice}.`);
  }
}

export const maxWait = v.optional(
  v.lazy((value) => (value === Infinity ? v.literal(Infinity) : durationOrZero)),
  Infinity,
);

export const acquireOptions = optionsObject({
  cost: v.optional(count),
  maxWait,
  signal: v.optional(
    reading(
      (value) => (typeof (value as AbortSignal)?.throwIfAborted === 'function' ? (value as AbortSignal) : undefined),
      'use an AbortSignal',
    ),
  ),
});

export async function acquire(
  engine: Engine,
  question: Question,
  maxWaitMs: number,
  signal?: AbortSignal,
): Promise<Decision> {
  signal?.throwIfAborted();
  const deadline = Date.now() + maxWaitMs;
  const verdict = await engine.admit(question, { maxWaitMs, signal: () => signal });
  const { allowed, delayMs } = verdict;
  const holdsTooLong = delayMs > 0 && Date.now() + delayMs > deadline;
  if (delayMs > 0 && !holdsTooLong) await pause(delayMs, signal);
  if (allowed && !holdsTooLong && !signal?.aborted) return verdict;

  // A turn in a leaky bucket that others have since queued behind cannot be given to anyone else.
  await (delayMs > 0 && !holdsTooLong ? verdict.release() : verdict.withdraw());
  signal?.throwIfAborted();
  if (holdsTooLong) {
    verdict.refuse('refused', Math.max(1, delayMs - maxWaitMs));
    verdict.violated = [verdict.rule];
  }
  throw new RateLimitExceeded(verdict);
}
