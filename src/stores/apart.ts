import strikes, { earnsStrike } from '../algorithms/strikes';
import type { Operation, Outcome } from './contract';
import { chargedIndexes, partOf, refusingIndex, undoOf } from './operations';

/** Runs the checks at `indexes` of the whole operation, which `part` holds, in one atomic step. */
export type RunPart = (part: Operation, indexes: number[]) => Promise<Outcome>;

/**
 * Runs an operation whose states cannot be reached in one atomic step. Each group is charged by itself, and undone if
 * another refuses or fails. For that moment a rival may be refused early, but nobody is ever over-admitted.
 */
export async function runApart(operation: Operation, groups: number[][], run: RunPart): Promise<Outcome> {
  let parts = groups.map((indexes) => partOf(operation, indexes));
  // A request that the credential guard refuses must not charge even for a moment: a count marks a credential as seen.
  const gate = parts.findIndex(({ step, checks }) => step === 'consume' && checks.some((check) => check.blameless));
  const gateOutcome = gate < 0 ? undefined : await run(parts[gate], groups[gate]);
  if (gateOutcome && refusingIndex(parts[gate], gateOutcome) !== undefined)
    parts = parts.map((part) => ({ ...part, step: 'peek' }));
  const results = await Promise.allSettled(
    parts.map((part, group) => (gateOutcome && group === gate ? gateOutcome : run(part, groups[group]))),
  );
  const whole: Outcome = { now: Infinity, states: [], fallback: undefined };
  const merge = (outcome: Outcome, indexes: number[]): void => {
    for (const [position, index] of indexes.entries()) whole.states[index] = outcome.states[position];
  };

  const admittedParts: { group: number; outcome: Outcome }[] = [];
  for (const [group, result] of results.entries()) {
    if (result.status === 'rejected') continue;
    // The earliest, so that no state's admission time is later than its own server made it.
    whole.now = Math.min(whole.now, result.value.now);
    merge(result.value, groups[group]);
    if (refusingIndex(parts[group], result.value) === undefined) admittedParts.push({ group, outcome: result.value });
  }
  const failure = results.find((result) => result.status === 'rejected');
  const refusing = failure ? undefined : refusingIndex(operation, whole);

  if (operation.step === 'consume' && (failure || refusing !== undefined)) {
    const amend = async (part: Operation, indexes: number[]): Promise<void> => {
      // The answer stands without it: the store delivers an amendment later if it cannot now.
      const outcome = await run(part, indexes).catch(() => undefined);
      if (outcome) merge(outcome, indexes);
    };
    const amendments = admittedParts.flatMap(({ group, outcome }) => {
      const charged = chargedIndexes(parts[group], outcome);
      const indexes = charged.map((position) => groups[group][position]);
      return charged.length > 0 ? [amend(undoOf(parts[group], outcome, charged), indexes)] : [];
    });

    const striking = operation.checks.findIndex((check) => check.algorithm === strikes);
    const missedRefusal = admittedParts.some(({ group }) => groups[group].includes(striking));
    if (missedRefusal && refusing !== undefined) {
      const [check, refusedBy] = [operation.checks[striking], operation.checks[refusing]];
      if (earnsStrike(check, refusedBy, whole.states[refusing].waitMs)) {
        const checks = [{ ...check, windowMs: refusedBy.windowMs }];
        await amend({ step: 'charge', checks, clients: [operation.clients[striking]] }, [striking]);
        whole.states[striking].waitMs = Math.max(0, whole.states[striking].bannedUntil - whole.now);
      }
    }
    if (!failure) await Promise.all(amendments);
  }
  if (failure) throw failure.reason;
  return whole;
}
