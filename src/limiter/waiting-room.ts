import concurrency from '../algorithms/concurrency';
import { after, type Maybe } from '../base/maybe';
import type { Question } from '../policy/rule-set';
import { onAbort } from './abort';
import { later, pause } from './pause';
import type { Verdict } from './verdict';

const MOST_IN_A_LINE = 10_000;
const MOST_IN_ALL = 100_000;
/** A slot freed by another process sends no word, so the first in line asks this often. */
const SLOT_POLL_MS = 100;

export interface Patience {
  maxWaitMs: number;
  /** Makes the signal that ends the wait. It is not called for a request that need not wait. */
  signal?(): AbortSignal | undefined;
}

export type Attempt = (question: Question) => Maybe<Verdict>;

interface Waiter {
  question: Question;
  attempt: Attempt;
  deadline: number;
  resolve(verdict: Verdict): void;
  reject(error: unknown): void;
  /** Stops watching its deadline and its signal. */
  disarm(): void;
}

interface Line {
  waiters: Set<Waiter>;
  /** The latest refusal, which is also the answer for those who leave before their turn. */
  refusal: Verdict;
  refusedAt: number;
  /** Nobody in the line can be admitted before this. */
  opensAt: number;
  /** Cuts short the sleep of the first in line. */
  alarm: AbortController;
  /** Whose attempt is with the store. */
  asking: Waiter | undefined;
}

function lineKey({ checks, clients }: Question): string {
  return JSON.stringify(checks.flatMap((check, i) => (check.rule.hidden ? [] : [check.counter, clients[i]])));
}

function isTooDear({ checks }: Question): boolean {
  return checks.some(({ cost, capacity, shadow }) => cost > capacity && !shadow);
}

/** A refusal that the caller will wait out earns no strike. */
function withPatience(question: Question, patienceMs: number): Question {
  if (!question.checks.some((check) => check.algorithm.onRefusal)) return question;
  const bounded = Math.min(Math.max(0, patienceMs), Number.MAX_SAFE_INTEGER);
  return {
    ...question,
    checks: question.checks.map((check) => (check.algorithm.onRefusal ? { ...check, patienceMs: bounded } : check)),
  };
}

/** How long until another attempt is worth making, or Infinity if none is. */
function retryInMs(verdict: Verdict): number {
  if (verdict.outcome === 'banned' || verdict.retryAfterMs === Infinity) return verdict.retryAfterMs;
  const isForSlot = verdict.outcome === 'refused' && verdict.grounds.tightest.algorithm === concurrency;
  return isForSlot ? SLOT_POLL_MS : verdict.retryAfterMs;
}

function isWorthWaiting(verdict: Verdict, deadline: number): boolean {
  const waitMs = retryInMs(verdict);
  return !verdict.allowed && waitMs !== Infinity && Date.now() + waitMs <= deadline;
}

/**
 * Lets refused requests wait for quota, each client's in order of arrival. Only the first in a line asks the store,
 * and only when the last answer said that it could pass.
 */
export class WaitingRoom {
  private readonly lines = new Map<string, Line>();
  private count = 0;

  /** The verdict that admits the request, or the refusal that stood when it stopped waiting. */
  wait(question: Question, attempt: Attempt, patience: Patience): Maybe<Verdict> {
    const deadline = Date.now() + patience.maxWaitMs;
    const line = this.lines.size > 0 ? this.lines.get(lineKey(question)) : undefined;
    if (line && !isTooDear(question)) return this.join(line, question, attempt, deadline, patience);

    return after(attempt(withPatience(question, patience.maxWaitMs)), (verdict) => {
      if (!isWorthWaiting(verdict, deadline) || this.count >= MOST_IN_ALL) return verdict;
      const key = lineKey(question);
      const formed = this.lines.get(key);
      if (formed) return this.join(formed, question, attempt, deadline, patience);
      const opensAt = Date.now() + retryInMs(verdict);
      const fresh: Line = {
        waiters: new Set(),
        refusal: verdict,
        refusedAt: Date.now(),
        opensAt,
        alarm: new AbortController(),
        asking: undefined,
      };
      this.lines.set(key, fresh);
      const answer = this.join(fresh, question, attempt, deadline, patience);
      void this.serve(key, fresh);
      return answer;
    });
  }

  /** Quota has come back early for this question's client. */
  wake(question: Question): void {
    if (this.lines.size > 0) this.lines.get(lineKey(question))?.alarm.abort();
  }

  wakeAll(): void {
    for (const line of this.lines.values()) line.alarm.abort();
  }

  close(): void {
    for (const line of this.lines.values()) for (const waiter of line.waiters) this.dismiss(line, waiter);
  }

  private join(line: Line, question: Question, attempt: Attempt, deadline: number, patience: Patience): Maybe<Verdict> {
    const signal = patience.signal?.();
    const isFull = line.waiters.size >= MOST_IN_A_LINE || this.count >= MOST_IN_ALL;
    if (isFull || signal?.aborted || (deadline < line.opensAt && line.waiters.size > 0))
      return line.refusal.repeat(Date.now() - line.refusedAt);
    return new Promise((resolve, reject) => {
      const giveUp = (): void => this.dismiss(line, waiter);
      // A little late, so that a turn which comes at the very deadline is not lost to the order of timers.
      const cancel =
        deadline === Infinity ? undefined : later(deadline - Date.now() + 5, () => line.asking !== waiter && giveUp());
      const stopListening = onAbort(signal, giveUp);
      const disarm = (): void => {
        cancel?.();
        stopListening();
      };
      const waiter: Waiter = { question, attempt, deadline, resolve, reject, disarm };
      line.waiters.add(waiter);
      this.count++;
    });
  }

  private async serve(key: string, line: Line): Promise<void> {
    while (line.waiters.size > 0) {
      if (line.opensAt > Date.now()) await pause(line.opensAt - Date.now(), line.alarm.signal);
      if (line.alarm.signal.aborted) line.alarm = new AbortController();
      line.opensAt = 0;
      const [first] = line.waiters;
      if (!first) break;
      line.asking = first;
      try {
        await this.ask(line, first);
      } catch (error) {
        if (this.leave(line, first)) first.reject(error);
      }
      line.asking = undefined;
    }
    this.lines.delete(key);
  }

  private async ask(line: Line, first: Waiter): Promise<void> {
    const verdict = await first.attempt(withPatience(first.question, first.deadline - Date.now()));
    if (!verdict.allowed) Object.assign(line, { refusal: verdict, refusedAt: Date.now() });
    if (isWorthWaiting(verdict, first.deadline) && line.waiters.has(first)) {
      line.opensAt = Date.now() + retryInMs(verdict);
      // Deadlines mostly rise along the line. Any that this misses has its own timer.
      for (const waiter of line.waiters) {
        if (waiter === first) continue;
        if (waiter.deadline >= line.opensAt) break;
        this.dismiss(line, waiter);
      }
    } else if (this.leave(line, first)) {
      first.resolve(verdict);
    } else {
      // It left while the store was deciding.
      await verdict.withdraw();
    }
  }

  private dismiss(line: Line, waiter: Waiter): void {
    const [first] = line.waiters;
    if (this.leave(line, waiter)) waiter.resolve(line.refusal.repeat(Date.now() - line.refusedAt));
    // The next may cost less, and an empty line should not sleep on.
    if (waiter === first) line.alarm.abort();
  }

  private leave(line: Line, waiter: Waiter): boolean {
    if (!line.waiters.delete(waiter)) return false;
    this.count--;
    waiter.disarm();
    return true;
  }
}
