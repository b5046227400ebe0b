import concurrency, { SLOT_RETRY_MS } from '../algorithms/concurrency';
import type { State } from '../algorithms/types';
import type { Count } from '../policy/options';
import type { RuleCheck } from '../policy/rule';
import type { Question } from '../policy/rule-set';
import { validateArgument } from '../policy/validate';
import { count } from '../policy/values';
import type { Outcome, Store } from '../stores/contract';
import { admissionTime, emptyState } from '../stores/operations';
import { measuresCost, Reservation } from './reservation';
import type { Decision, DecisionOutcome, RuleStatus } from './types';

const NONE: readonly string[] = Object.freeze([]);
const UNAVAILABLE_RETRY_MS = 1000;

/** The limiter, as a decision needs it. */
export interface Issuer {
  readonly store: Store;
  readonly shadow: boolean;
}

/** What the rest of the package knows of a decision. It stays out of a user's logs and JSON. */
export interface Grounds {
  readonly issuer: Issuer;
  readonly question: Question;
  readonly now: number;
  /** The check of the tightest rule. */
  readonly tightest: RuleCheck;
  /** False under `onStoreError: 'allow'` or `'deny'` with the store down, when the figures mean nothing. */
  readonly isCounted: boolean;
  /** For each check; undefined where it was not charged, and as a whole if none was. */
  readonly admittedAt: (number | undefined)[] | undefined;
  reservation: Reservation | undefined;
  release: (() => Promise<void>) | undefined;
  /** The decision of the limiter that the same request met before this one. */
  earlier: Verdict | undefined;
}

function statusOf(check: RuleCheck, state: State, now: number): RuleStatus {
  const isBanned = state.bannedUntil > now;
  const clearInMs = Math.max(0, Math.max(check.algorithm.clearAt(state, check), state.bannedUntil) - now);
  return {
    name: check.rule.name,
    limit: check.limit,
    remaining: isBanned || state.free < 0 ? 0 : state.free,
    resetMs: check.algorithm === concurrency && !isBanned ? Math.min(clearInMs, SLOT_RETRY_MS) : clearInMs,
  };
}

function isTighter(
  check: RuleCheck,
  waitMs: number,
  status: RuleStatus,
  than: RuleCheck,
  thanWaitMs: number,
  other: RuleStatus,
): boolean {
  if (check.shadow !== than.shadow) return !check.shadow;
  if (waitMs !== thanWaitMs) return waitMs > thanWaitMs;
  return status.remaining !== other.remaining ? status.remaining < other.remaining : status.resetMs > other.resetMs;
}

/** Reads a store's outcome as a decision. */
export class Verdict implements Decision {
  readonly allowed: boolean;
  readonly outcome: DecisionOutcome;
  readonly key: string;
  readonly rule: string;
  readonly limit: number;
  readonly remaining: number;
  readonly retryAfterMs: number;
  readonly resetMs: number;
  readonly delayMs: number;
  readonly rules: RuleStatus[];
  readonly violated: readonly string[];
  readonly degraded: boolean;
  readonly #grounds: Grounds;

  constructor(issuer: Issuer, question: Question, { now, states, fallback }: Outcome) {
    const { checks, clients } = question;
    const isCounted = fallback === undefined || fallback === 'local';
    const rules: RuleStatus[] = [];
    let violated = NONE;
    let tightest = 0;
    let status: RuleStatus | undefined;
    let waitMs = 0;
    let banned: number | undefined;
    for (let i = 0; i < checks.length; i++) {
      const check = checks[i];
      const state = states[i];
      const isBan = state.bannedUntil > now;
      if (state.waitMs > 0 && isCounted) {
        violated = [...violated, check.rule.name];
        if (!check.shadow) waitMs = Math.max(waitMs, state.waitMs);
        if (!check.shadow && isBan) banned = i;
      }
      // A hidden rule shows only when its own limit refuses.
      if (check.rule.hidden && (state.waitMs === 0 || isBan)) continue;
      const own = statusOf(check, state, now);
      rules.push(own);
      if (
        status === undefined ||
        isTighter(check, state.waitMs, own, checks[tightest], states[tightest].waitMs, status)
      ) {
        tightest = i;
        status = own;
      }
    }
    const { name, limit, remaining, resetMs } = status as RuleStatus;

    let delayMs = 0;
    let admittedAt: (number | undefined)[] | undefined;
    if (waitMs === 0 && isCounted && question.step === 'consume') {
      admittedAt = new Array(checks.length);
      for (let i = 0; i < checks.length; i++) {
        if (states[i].waitMs > 0) continue;
        admittedAt[i] = admissionTime(states[i], now);
        const { holdMs } = checks[i].algorithm;
        if (holdMs !== undefined && !checks[i].shadow) delayMs = Math.max(delayMs, holdMs(states[i], checks[i]));
      }
    }

    const isUnavailable = fallback === 'deny' && !issuer.shadow && !checks[tightest].shadow;
    const isRefused = waitMs > 0 && !issuer.shadow;
    const isBanned = isRefused && banned !== undefined;
    this.allowed = !isRefused && !isUnavailable;
    if (isRefused) this.outcome = isBanned ? 'banned' : 'refused';
    else this.outcome = isUnavailable ? 'unavailable' : violated === NONE ? 'allowed' : 'shadow';
    this.key = clients[banned ?? tightest];
    this.rule = name;
    this.limit = limit;
    this.remaining = isBanned ? 0 : remaining;
    this.retryAfterMs = isRefused ? waitMs : isUnavailable ? UNAVAILABLE_RETRY_MS : 0;
    this.resetMs = isBanned ? Math.max(resetMs, states[banned as number].bannedUntil - now) : resetMs;
    this.delayMs = issuer.shadow ? 0 : delayMs;
    this.rules = rules;
    this.violated = violated;
    this.degraded = fallback !== undefined;
    this.#grounds = {
      issuer,
      question,
      now,
      tightest: checks[tightest],
      isCounted,
      admittedAt,
      reservation: undefined,
      release: undefined,
      earlier: undefined,
    };
  }

  get grounds(): Grounds {
    return this.#grounds;
  }

  /** Undefined if nothing was charged. */
  get reservation(): Reservation | undefined {
    const grounds = this.#grounds;
    if (grounds.admittedAt)
      grounds.reservation ??= new Reservation(grounds.issuer.store, grounds.question, grounds.admittedAt);
    return grounds.reservation;
  }

  // Not async: a bad cost must throw where the handler can see it, even if nobody awaits the result.
  settle(cost: Count): Promise<void> {
    const trueCost = validateArgument(count, cost, 'cost');
    // `req.rateLimit` is the last limiter's decision, but the one that measures cost may have come before it.
    const measuring: Verdict[] = [];
    for (let verdict: Verdict | undefined = this; verdict; verdict = verdict.#grounds.earlier) {
      const { question, issuer } = verdict.#grounds;
      if (!question.checks.some(measuresCost)) continue;
      measuring.push(verdict);
      if (!issuer.shadow) break;
    }
    const settled = (measuring.length > 0 ? measuring : [this]).map((verdict) => verdict.reservation?.settle(trueCost));
    return Promise.all(settled).then(() => undefined);
  }

  async release(): Promise<void> {
    await this.#grounds.release?.();
  }

  /** Gives back all that the request took, since it will not run after all. */
  async withdraw(): Promise<void> {
    await Promise.all([this.reservation?.cancel(), this.release()]);
  }

  /** This refusal, for another request that was behind it in line, `elapsedMs` later. */
  repeat(elapsedMs: number): Verdict {
    const { issuer, question, now } = this.#grounds;
    const copy = new Verdict(issuer, question, { now, states: question.checks.map(emptyState), fallback: undefined });
    Object.assign(copy.#grounds, this.#grounds, { now: now + elapsedMs, earlier: undefined });
    const retryAfterMs = Math.max(1, this.retryAfterMs - elapsedMs);
    return Object.assign(copy, this, { retryAfterMs, resetMs: Math.max(0, this.resetMs - elapsedMs) });
  }
}
