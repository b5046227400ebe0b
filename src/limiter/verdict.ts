import type { State } from '../algorithms/types';
import type { Count } from '../policy/options';
import type { RuleCheck } from '../policy/rule';
import type { Question } from '../policy/rule-set';
import { validateArgument } from '../policy/validate';
import { count, toCount } from '../policy/values';
import type { Outcome } from '../stores/contract';
import { admissionTime, emptyState } from '../stores/operations';
import { type Keeper, measuresCost, Reservation } from './reservation';
import { checkIndexOf, statusesOf, tightestOf } from './tightest';
import type { Decision, DecisionOutcome, RuleStatus } from './types';

const NONE: readonly string[] = Object.freeze([]);
const UNAVAILABLE_RETRY_MS = 1000;

/** The limiter, as a decision needs it. */
export interface Issuer extends Keeper {
  readonly shadow: boolean;
}

/** What the rest of the package knows of a decision. It stays out of a user's logs and JSON. */
export interface Grounds {
  readonly issuer: Issuer;
  readonly question: Question;
  readonly now: number;
  /** How many resets the limiter had made by then. */
  readonly resetsSeen: number;
  /** The check of the tightest rule. */
  readonly tightest: RuleCheck;
  /** False under `onStoreError: 'allow'` or `'deny'` with the store down, when the figures mean nothing. */
  readonly isCounted: boolean;
  isCharged: boolean;
  /** When each check was charged, or undefined if it was not. Left out in the usual case: all of them, at `now`. */
  chargeTimes: (number | undefined)[] | undefined;
  reservation: Reservation | undefined;
  release: (() => Promise<void>) | undefined;
  /** The decision of the limiter that the same request met before this one. */
  earlier: Verdict | undefined;
}

function chargeTimesOf(checks: RuleCheck[], states: State[], now: number): (number | undefined)[] {
  return checks.map((_, i) => (states[i].waitMs > 0 ? undefined : admissionTime(states[i], now)));
}

/** Whether no rule objected, is ahead of the clock or holds requests. */
function isPlainAdmission(checks: RuleCheck[], states: State[], now: number): boolean {
  for (let i = 0; i < checks.length; i++) {
    if (states[i].waitMs > 0 || states[i].at > now || checks[i].algorithm.holdMs !== undefined) return false;
  }
  return true;
}

/** Reads a store's outcome as a decision. */
export class Verdict implements Decision {
  allowed = true;
  outcome: DecisionOutcome = 'allowed';
  key: string;
  rule: string;
  limit: number;
  remaining: number;
  retryAfterMs: number;
  resetMs: number;
  delayMs: number;
  rules: RuleStatus[];
  violated: readonly string[];
  degraded: boolean;
  readonly #grounds: Grounds;

  constructor(issuer: Issuer, question: Question, { now, states, fallback }: Outcome) {
    const { checks } = question;
    const rules = statusesOf(checks, states, now);
    const position = rules.length === 1 ? 0 : tightestOf(rules, checks, states);
    const index = checkIndexOf(position, checks);
    const isCounted = fallback === undefined || fallback === 'local';
    this.key = question.clients[index];
    this.rule = rules[position].name;
    this.limit = rules[position].limit;
    this.remaining = rules[position].remaining;
    this.retryAfterMs = 0;
    this.resetMs = rules[position].resetMs;
    this.delayMs = 0;
    this.rules = rules;
    this.violated = NONE;
    this.degraded = fallback !== undefined;
    const grounds: Grounds = {
      issuer,
      question,
      now,
      resetsSeen: issuer.resets.count,
      tightest: checks[index],
      isCounted,
      isCharged: isCounted && question.step === 'consume',
      chargeTimes: undefined,
      reservation: undefined,
      release: undefined,
      earlier: undefined,
    };
    this.#grounds = grounds;

    if (fallback === 'deny' && !issuer.shadow && !checks[index].shadow)
      this.refuse('unavailable', UNAVAILABLE_RETRY_MS);
    if (isCounted && !isPlainAdmission(checks, states, now)) this.weigh(states);
  }

  get grounds(): Grounds {
    return this.#grounds;
  }

  /** Undefined if nothing was charged. */
  get reservation(): Reservation | undefined {
    const grounds = this.#grounds;
    if (!grounds.isCharged) return undefined;
    const { issuer, question, now, chargeTimes, resetsSeen } = grounds;
    grounds.reservation ??= new Reservation(issuer, question, chargeTimes ?? now, resetsSeen);
    return grounds.reservation;
  }

  refuse(outcome: DecisionOutcome, waitMs: number): void {
    this.allowed = false;
    if (this.outcome !== 'banned') this.outcome = outcome;
    this.retryAfterMs = Math.max(this.retryAfterMs, waitMs);
    this.delayMs = 0;
  }

  // Getters, so that `const { settle } = decision` works, at no cost to a decision that uses neither.
  get settle(): Decision['settle'] {
    return (cost) => this.settleAt(cost);
  }

  get release(): Decision['release'] {
    return async () => this.#grounds.release?.();
  }

  // Not async: a bad cost must throw where the handler can see it, even if nobody awaits the result.
  private settleAt(cost: Count): Promise<void> {
    return this.settleMeasuring(toCount(cost) ?? validateArgument(count, cost, 'cost'));
  }

  private async settleMeasuring(cost: number): Promise<void> {
    // `req.rateLimit` is the last limiter's decision, but the one that measures cost may have come before it.
    const measuring: Verdict[] = [];
    for (let verdict: Verdict | undefined = this; verdict; verdict = verdict.#grounds.earlier) {
      const { question, issuer } = verdict.#grounds;
      if (!question.checks.some(measuresCost)) continue;
      measuring.push(verdict);
      if (!issuer.shadow) break;
    }
    if (measuring.length > 1) await Promise.all(measuring.map((verdict) => verdict.reservation?.settle(cost)));
    else await (measuring[0] ?? this).reservation?.settle(cost);
  }

  /** Gives back all that the request took, since it will not run after all. */
  async withdraw(): Promise<void> {
    await Promise.all([this.release(), this.reservation?.cancel()]);
  }

  /** This refusal, for another request that was behind it in line, `elapsedMs` later. */
  repeat(elapsedMs: number): Verdict {
    const { issuer, question, now } = this.#grounds;
    const copy = new Verdict(issuer, question, { now, states: question.checks.map(emptyState), fallback: undefined });
    Object.assign(copy.#grounds, this.#grounds, { now: now + elapsedMs, earlier: undefined });
    const retryAfterMs = Math.max(1, this.retryAfterMs - elapsedMs);
    return Object.assign(copy, this, { retryAfterMs, resetMs: Math.max(0, this.resetMs - elapsedMs) });
  }

  /** Takes in each check's objection, and for a request that was charged, when it was and how long it is held. */
  private weigh(states: State[]): void {
    const grounds = this.#grounds;
    const { issuer, question, now } = grounds;
    const { checks } = question;
    for (let i = 0; i < checks.length; i++) if (states[i].waitMs > 0) this.heed(i, states[i]);
    if (!grounds.isCharged) return;
    for (let i = 0; i < checks.length; i++) {
      if (states[i].waitMs > 0 || states[i].at > now) grounds.chargeTimes ??= chargeTimesOf(checks, states, now);
      const { holdMs } = checks[i].algorithm;
      if (holdMs === undefined || checks[i].shadow || issuer.shadow) continue;
      this.delayMs = Math.max(this.delayMs, holdMs(states[i], checks[i]));
    }
  }

  /** Takes in the objection of the check at `index`. */
  private heed(index: number, { waitMs, bannedUntil }: State): void {
    const { issuer, question, now } = this.#grounds;
    const { rule, shadow } = question.checks[index];
    this.violated = this.violated === NONE ? [rule.name] : [...this.violated, rule.name];
    if (!shadow) this.#grounds.isCharged = false;
    if (shadow || issuer.shadow) {
      if (this.allowed) this.outcome = 'shadow';
    } else if (bannedUntil > now) {
      this.refuse('banned', waitMs);
      this.key = question.clients[index];
      this.remaining = 0;
      this.resetMs = Math.max(this.resetMs, bannedUntil - now);
    } else {
      this.refuse('refused', waitMs);
    }
  }
}
