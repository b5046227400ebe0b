import { type Algorithm, concurrency } from '../../algorithms';
import type { Operation } from '../../config';

/**
 * The mirror has only a summary of a log, in which most concurrency slots are counted under a later slot's time. So a
 * slot is freed there from the first entry that is not older than it.
 */
const mirroredSlots: Algorithm = {
  ...concurrency,
  refund: (state, check, now, admittedAt) => {
    if (admittedAt <= now - check.windowMs) return;
    const { entries } = state;
    let index = state.extra;
    while (index < state.size && (entries[index] < admittedAt || entries[index + 1] === 0)) index += 2;
    if (index < state.size) concurrency.refund(state, check, now, entries[index]);
  },
};

/** The operation as the mirror must run it. */
export function forMirror(operation: Operation): Operation {
  if (operation.step !== 'refund') return operation;
  const checks = operation.checks.map((check) =>
    check.algorithm.kind === 'concurrency' ? { ...check, algorithm: mirroredSlots } : check,
  );
  return { ...operation, checks };
}
