import { earnsStrike, refusingIndex } from '../../algorithms';
import type { Operation } from '../../config';
import { NoAnswer, type Result } from '../contract';
import { admissionTime, chargedIndexes, isRefused, partOf, undoOf } from '../operations';

/** Runs some of an operation's checks in one atomic step. */
export type RunPart = (part: Operation) => Promise<Result>;

/** The results of the parts of one operation, put together. */
class MergedResult implements Result {
  now = 0;
  readonly states: Result['states'] = [];
  readonly fallback = undefined;

  /** Each state keeps its own part's time of admission, which its refund will need. */
  merge({ now, states }: Result, indexes: number[]): void {
    this.now = Math.max(this.now, now);
    for (const [position, index] of indexes.entries())
      this.states[index] = { ...states[position], admittedAt: admissionTime(states[position], now) };
  }
}

/**
 * Runs an operation whose states cannot be reached in one atomic step. Each group is charged by itself, and undone if
 * another refuses or fails. For that moment a rival may be refused early, but nobody is ever over-admitted.
 */
export async function runApart(operation: Operation, groups: number[][], run: RunPart): Promise<Result> {
  const isConsume = operation.step === 'consume';
  let parts = groups.map((indexes) => partOf(operation, indexes));
  // A request that the credential guard refuses must not charge even for a moment: a count marks a credential as seen.
  const guarded = parts.map(({ checks }) => isConsume && checks.some((check) => check.guard));
  const early = await Promise.allSettled(parts.map((part, group) => guarded[group] && run(part)));
  const isStopped = early.some(
    (one, group) => one.status === 'rejected' || (one.value && isRefused(parts[group], one.value)),
  );
  if (isStopped) parts = parts.map((part, group) => (guarded[group] ? part : { ...part, step: 'peek' }));
  const rest = await Promise.allSettled(parts.map((part, group) => !guarded[group] && run(part)));

  const merged = new MergedResult();
  const admitted: number[] = [];
  const failures: unknown[] = [];
  for (const [group, indexes] of groups.entries()) {
    const settled = (guarded[group] ? early : rest)[group] as PromiseSettledResult<Result>;
    if (settled.status === 'rejected') failures.push(settled.reason);
    else merged.merge(settled.value, indexes);
    if (settled.status === 'fulfilled' && !isRefused(parts[group], settled.value)) admitted.push(group);
  }
  const refusing = failures.length > 0 ? undefined : refusingIndex(operation.checks, merged.states);

  if (isConsume && (failures.length > 0 || refusing !== undefined)) {
    const amend = async (part: Operation, indexes: number[]): Promise<void> => {
      // The answer stands without it: an amendment that fails now is delivered later.
      const result = await run(part).catch(() => undefined);
      if (result) merged.merge(result, indexes);
    };
    const undoings = admitted.flatMap((group) => {
      const result = { ...merged, states: groups[group].map((index) => merged.states[index]) };
      const charged = chargedIndexes(parts[group], result).map((position) => groups[group][position]);
      return charged.length > 0 ? [amend(undoOf(operation, merged, charged), charged)] : [];
    });
    if (failures.length === 0) {
      const striking = operation.checks.findIndex(({ rule }) => rule.hidden === 'strikes');
      if (admitted.some((group) => groups[group].includes(striking)))
        await strike(operation, merged, striking, refusing as number, amend);
      await Promise.all(undoings);
    }
  }
  if (failures.length > 0) throw joined(failures);
  return merged;
}

/** Tells the strikes of a refusal that happened in another group. */
async function strike(
  { checks, clients }: Operation,
  merged: MergedResult,
  striking: number,
  refusing: number,
  amend: (part: Operation, indexes: number[]) => Promise<void>,
): Promise<void> {
  if (!earnsStrike(checks[striking], checks[refusing], merged.states[refusing], merged.now)) return;
  const check = { ...checks[striking], windowMs: checks[refusing].windowMs };
  await amend({ step: 'charge', checks: [check], clients: [clients[striking]] }, [striking]);
  merged.states[striking].waitMs = Math.max(0, merged.states[striking].bannedUntil - merged.now);
}

function joined(failures: unknown[]): unknown {
  if (!failures.every((failure) => failure instanceof NoAnswer))
    return failures.find((one) => !(one instanceof NoAnswer));
  return new NoAnswer(
    failures[0].cause,
    undefined,
    failures.flatMap((failure) => failure.presumedRun),
  );
}
