import { algorithmNamed } from '../algorithms';
import { bareCheckOf, DEFAULT_KEY, hiddenRule, type Operation, type Rule, type RuleCheck } from '../config';
import type { Parts } from './parts';

// A manual ban is also marked on the client's counts. A deploy can replace those rules, and a rollback bring them back, so
// the client gets a note of each mark. The note is part of the stored format: see docs/format.md before changing it.

const marksOf = (client: string): string => `${client} banned under`;

/** An unnamed limiter is named after its rules, so with other rules it is another limiter. */
export const outlivesDeploys = ({ storage, settings }: Parts): boolean =>
  storage.kind === 'redis' && settings.name !== undefined;

export function noteMark({ storage }: Parts, check: RuleCheck, client: string, keptMs: number): void {
  const { counter, algorithm, limit, windowMs } = check;
  // A new digest each time, since a longer ban needs its note kept for longer.
  storage.control.note(marksOf(client), Math.random(), keptMs, () => ({
    [counter]: JSON.stringify([algorithm.name, limit, windowMs, check.rule.name]),
  }));
}

/** What lifts a client's marks under other rules than those `known` here: all of them, or those of one name. */
export async function unbansOfOldMarks(
  { storage }: Parts,
  client: string,
  known: Rule[],
  ruleName: string | undefined,
): Promise<Operation[]> {
  return Object.entries(await storage.control.notesOn(marksOf(client))).flatMap(([counter, text]) => {
    const [algorithmName, limit, windowMs, name] = JSON.parse(text);
    const algorithm = algorithmNamed(algorithmName);
    if (!algorithm || (ruleName ?? name) !== name || known.some((rule) => rule.counter === counter)) return [];
    const rule = hiddenRule({ hidden: 'ban', name, counter, key: DEFAULT_KEY, algorithm, limit, windowMs });
    return { step: 'unban', checks: [bareCheckOf(rule, 0)], clients: [client] };
  });
}
