import { groupBy } from '../base';
import { bareCheckOf, type Rule } from '../config';
import { type Inspection, withOverrides } from '../limiter';

/** What one client has used of one rule. */
export interface Usage {
  key: string;
  rule: string;
  used: number;
  /** Null where it depends on the client's plan or on a function, which only the app knows. */
  limit: number | null;
  banned: boolean;
}

/** `rules` share a count, as those of different plans do. */
async function usageOf(limiter: Inspection, rules: Rule[], key: string): Promise<Usage> {
  const { storage, clock } = limiter;
  const written = rules.map((rule) => bareCheckOf(rule, clock()));
  const { checks } = withOverrides(limiter, { step: 'peek', checks: written, clients: rules.map(() => key) });
  const [check] = checks;
  const { states, now, fallback } = await storage.store.run({ step: 'peek', checks: [check], clients: [key] });
  if (fallback !== undefined) throw storage.health?.unavailable();
  const isFixed = ({ limit, returned }: Rule): boolean => typeof limit === 'number' && !returned;
  const isKnown = checks.every(
    (each, index) => each.limit === check.limit && (each !== written[index] || isFixed(each.rule)),
  );
  return {
    key,
    rule: [...new Set(rules.map((rule) => rule.name))].join(' or '),
    used: check.capacity - states[0].free,
    limit: isKnown ? check.limit : null,
    banned: states[0].bannedUntil > now,
  };
}

/** The clients that have used most, banned ones first. It reads every count, and holds one page of them at a time. */
export async function highestUsage(limiter: Inspection, most: number): Promise<Usage[]> {
  const byCounter = groupBy(limiter.policy.knownRules(), (rule) => rule.counter);
  let top = new Map<string, Usage>();
  for await (const page of limiter.storage.control.states()) {
    const reads = page.map(async ({ counter, client }) => {
      const rules = byCounter.get(counter);
      const usage = rules && (await usageOf(limiter, rules, client));
      if (usage && (usage.banned || usage.used > 0)) top.set(counter + client, usage);
    });
    await Promise.all(reads);
    top = new Map(rank([...top]).slice(0, most));
  }
  return [...top.values()];
}

/** A ban marks each of a client's counts, and is worth one line. */
function rank(entries: [string, Usage][]): [string, Usage][] {
  const banned = new Set<string>();
  return entries
    .sort(([, a], [, b]) => Number(b.banned) - Number(a.banned) || b.used - a.used || (a.key < b.key ? -1 : 1))
    .filter(([, usage]) => !usage.banned || (!banned.has(usage.key) && banned.add(usage.key)));
}
