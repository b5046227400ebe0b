import type { Engine } from '../limiter/engine';
import { checkOf, type Rule } from '../policy/rule';
import type { Operation } from '../stores/contract';
import { outcomeOf } from '../stores/operations';
import type { RedisStore } from '../stores/redis/redis-store';
import { scanKeys } from '../stores/redis/scan';

/** What one client has used of one rule. */
export interface Usage {
  key: string;
  rule: string;
  used: number;
  /** Null where it depends on the client's plan or on a function, which only the app knows. */
  limit: number | null;
  banned: boolean;
}

/** Of what follows the limiter's base: a version, the counter, a hash tag and the client. */
const STATE_KEY = /^\d(.{5})\{..\}(.*)$/s;

/** `rules` share a count, as those of different plans do. */
async function usageOf({ backend, clock }: Engine, store: RedisStore, rules: Rule[], key: string): Promise<Usage> {
  const checks = rules.map((rule) => checkOf(rule, rule.limit, 0, clock()));
  const question = backend.overrides.apply({ step: 'peek', checks, clients: checks.map(() => key) }, clock);
  const [check] = question.checks;
  const look: Operation = { step: 'peek', checks: [check], clients: [key] };
  const { states, now } = await outcomeOf(look, (caller) => store.submit(look, caller));
  const isKnown = question.checks.every(
    (each, index) => each.limit === check.limit && (each !== checks[index] || !each.rule.limitOf),
  );
  return {
    key,
    rule: [...new Set(rules.map((rule) => rule.name))].join(' or '),
    used: check.capacity - check.algorithm.advance(states[0], check, now),
    limit: isKnown ? check.limit : null,
    banned: states[0].bannedUntil > now,
  };
}

/** The clients that have used most, banned ones first. It reads every count, and holds one page of them at a time. */
export async function highestUsage(engine: Engine, store: RedisStore, most: number): Promise<Usage[]> {
  const byCounter = new Map<string, Rule[]>();
  for (const rule of engine.policy.rules) byCounter.set(rule.counter, [...(byCounter.get(rule.counter) ?? []), rule]);

  let top = new Map<string, Usage>();
  for await (const keys of scanKeys(store.link, store.keys.statePattern(''))) {
    const reads = keys.map(async (stateKey) => {
      const [, counter, client] = STATE_KEY.exec(stateKey.slice(store.keys.base.length)) ?? [];
      const rules = byCounter.get(counter);
      const usage = rules && (await usageOf(engine, store, rules, client));
      if (usage && (usage.banned || usage.used > 0)) top.set(stateKey, usage);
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
