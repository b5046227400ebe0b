import { WeirError } from '../base/errors';
import { checkOf } from '../policy/rule';
import type { Question } from '../policy/rule-set';
import { MAX_COUNT } from '../policy/values';
import type { Clock } from '../stores/contract';
import { spellingOf } from '../stores/redis/keys';

const MAX_OVERRIDES = 10_000;

/** A limit set at run time. `''` for the rule or the client means all of them. */
export interface Override {
  rule: string;
  client: string;
  limit: number;
  /** Epoch milliseconds, or null if it lasts until cleared. */
  until: number | null;
}

/** The overrides in force in this process. */
export class Overrides {
  private byClient = new Map<string, Override[]>();

  get isEmpty(): boolean {
    return this.byClient.size === 0;
  }

  list(now: number): Override[] {
    return [...this.byClient.values()].flat().filter(({ until }) => until === null || until > now);
  }

  replaceAll(overrides: Override[]): void {
    this.byClient = new Map();
    for (const override of overrides) this.set(override);
  }

  set(override: Override): void {
    this.delete(override.rule, override.client);
    this.byClient.set(override.client, [...(this.byClient.get(override.client) ?? []), override]);
  }

  delete(rule: string, client: string): void {
    const others = this.byClient.get(client)?.filter((override) => override.rule !== rule) ?? [];
    if (others.length > 0) this.byClient.set(client, others);
    else this.byClient.delete(client);
  }

  /** Drops those that have ended if room is short, and throws if that frees none. */
  makeRoom(client: string, now: number): void {
    if (this.byClient.size < MAX_OVERRIDES || this.byClient.has(client)) return;
    this.replaceAll(this.list(now));
    if (this.byClient.size < MAX_OVERRIDES) return;
    const advice = 'Clear some, or use `plans` or a function for `limit`.';
    throw new WeirError(
      'WEIR_INVALID_ARGUMENT',
      `a limiter holds overrides for at most ${MAX_OVERRIDES} clients. ${advice}`,
    );
  }

  /** The question under the overrides. One for the client beats one for everyone, and one for the rule, one for all. */
  apply(question: Question, clock: Clock): Question {
    let { checks } = question;
    for (let i = 0; i < checks.length; i++) {
      const { rule, cost } = checks[i];
      if (rule.hidden) continue;
      const override = this.find(spellingOf(question.clients[i]), rule.name, clock) ?? this.find('', rule.name, clock);
      if (!override) continue;
      const limit = Math.min(override.limit * (rule.overrideFactor ?? 1), MAX_COUNT);
      checks = checks.with(i, checkOf(rule, limit, cost, rule.periods ? clock() : 0));
    }
    return checks === question.checks ? question : { ...question, checks };
  }

  private find(client: string, rule: string, clock: Clock): Override | undefined {
    const live = this.byClient.get(client)?.filter(({ until }) => until === null || until > clock());
    return live?.find((override) => override.rule === rule) ?? live?.find((override) => override.rule === '');
  }
}
