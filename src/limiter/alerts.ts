import { once } from '../algorithms';
import { after, boundedMap, ignore, type Maybe } from '../base';
import { checkOf, counterOf, hiddenRule, type Operation, type RuleCheck } from '../config';
import { chargedIndexes, isCountedUnder, type Result, type Store } from '../store';
import type { Threshold } from './types';

const MOST_REMEMBERED = 100_000;

/** A charge to a count of claims. The process whose charge comes first in the period fires the event. */
interface Claim extends RuleCheck {
  threshold: Threshold;
}

/** Fires `threshold` once for each client, share and period, across all processes. */
export class Alerts {
  /** Until when each is claimed, as far as this process knows. */
  private readonly claimedUntil = boundedMap<string, number>(MOST_REMEMBERED);

  constructor(
    private readonly limiter: string,
    private readonly store: Store,
    private readonly fire: (threshold: Threshold) => void,
  ) {}

  /** Looks at a result. It gives a promise only if this very charge passed a share. That never rejects. */
  watch(operation: Operation, result: Result): Maybe<unknown> {
    const crossings: Promise<unknown>[] = [];
    for (const index of chargedIndexes(operation, result)) {
      const [check, state, key] = [operation.checks[index], result.states[index], operation.clients[index]];
      if ('threshold' in check && state.used === 1 && result.fallback === undefined)
        this.fire((check as Claim).threshold);
      const { rule, limit, cost } = check;
      for (const share of rule.alerts ?? []) {
        const { used } = state;
        if (limit === 0 || used / limit < share || !isCountedUnder(result.fallback)) break;
        const claimed = this.claim(
          check,
          { limiter: this.limiter, key, rule: rule.name, share, used, limit },
          check.algorithm.clearAt(state, check),
          result.now,
        );
        const settled = claimed instanceof Promise ? claimed.catch(ignore) : undefined;
        if (settled && (used - cost) / limit < share) crossings.push(settled);
      }
    }
    return crossings.length > 0 ? Promise.all(crossings) : undefined;
  }

  private claim({ counter, rule }: RuleCheck, threshold: Threshold, periodEnd: number, now: number): Maybe<unknown> {
    const { share, key } = threshold;
    const id = `${counter}${share} ${key}`;
    if (now < (this.claimedUntil.get(id) ?? 0)) return undefined;
    this.claimedUntil.set(id, periodEnd);
    const claims = hiddenRule({
      hidden: 'alert',
      name: rule.name,
      counter: counterOf('alert', counter, share),
      key: rule.key,
      algorithm: once,
    });
    const claim: Claim = { ...checkOf(claims, 1, 1, now), boundaries: [now, periodEnd], threshold };
    const operation: Operation = { step: 'charge', checks: [claim], clients: [key] };
    return after(this.store.run(operation), (result) => this.watch(operation, result));
  }
}
