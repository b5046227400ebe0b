import type { Algorithm } from '../../algorithms';
import type { Operation } from '../../config';

/**
 * The mirror has only a summary of a log, in which most charges are counted under a later one's time. So a refund
 * there comes out of the first entries that are not older than its charge.
 */
function forSummary(log: Algorithm): Algorithm {
  const refund: Algorithm['refund'] = (state, check, now, admittedAt) => {
    if (admittedAt <= now - check.windowMs) return;
    const leaves = state.used - check.cost;
    for (let index = state.extra; index < state.size && state.used > leaves; index += 2) {
      const time = state.entries[index];
      if (time >= admittedAt) log.refund(state, { ...check, cost: state.used - leaves }, now, time);
    }
  };
  return { ...log, refund };
}

/** The operation as the mirror must run it. */
export function forMirror(operation: Operation): Operation {
  if (operation.step !== 'refund') return operation;
  const checks = operation.checks.map((check) =>
    check.algorithm.keepsLog ? { ...check, algorithm: forSummary(check.algorithm) } : check,
  );
  return { ...operation, checks };
}
