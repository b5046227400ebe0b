import { boundedMap, ignore } from '../base';
import { bareCheckOf, counterOf, DEFAULT_KEY, hiddenRule, type Operation, type RuleCheck } from '../config';
import type { Storage } from '../store';

// A refund of a charge that a reset has already forgiven would come out of newer requests' usage. This file prevents it.

const MOST_REMEMBERED = 20_000;

/** The latest resets made in this process. */
export class Resets {
  /** How many there have been. Time would not do, since a reset and a request can share a millisecond. */
  count = 0;
  private ofAll = 0;
  private readonly latest = boundedMap<string, number>(MOST_REMEMBERED);

  note({ checks, clients }: Operation): void {
    this.count++;
    for (const [index, { counter }] of checks.entries()) this.latest.set(counter + clients[index], this.count);
  }

  noteAll(): void {
    this.ofAll = ++this.count;
  }

  /** Whether a client's counter has been reset since `count` stood at `seen`. */
  since(seen: number, counter: string, client: string): boolean {
    return seen !== this.count && Math.max(this.ofAll, this.latest.peek(counter + client) ?? 0) > seen;
  }
}

const resetsByCounts = new WeakMap<object, Resets>();

/** Limiters that share their counts in this process also share their `control`, and so their resets. */
export function resetsOf(control: object): Resets {
  const resets = resetsByCounts.get(control) ?? new Resets();
  resetsByCounts.set(control, resets);
  return resets;
}

const needsLastReset = ({ rule, algorithm }: RuleCheck): boolean => !rule.hidden && !algorithm.opensOnCharge;

/** By the counter that they are of. Making one takes a hash, which each refund would otherwise repeat. */
const lastResets = boundedMap<string, RuleCheck>(1000);

/** The check for the state that says when a count was last reset. It is kept for as long as a charge can be refunded. */
function lastResetOf({ rule, windowMs, limit, capacity }: RuleCheck): RuleCheck {
  const keptMs = Math.ceil(windowMs * Math.max(2, capacity / Math.max(limit, 1)));
  const known = lastResets.get(rule.counter);
  if (known?.windowMs === keptMs) return known;
  const counter = counterOf('reset', rule.counter);
  const check = bareCheckOf(
    hiddenRule({ hidden: 'reset', name: 'reset', counter, key: DEFAULT_KEY, windowMs: keptMs }),
    0,
  );
  lastResets.set(rule.counter, check);
  return check;
}

/** A reset that leaves its time on Redis for other processes, or a refund that heeds that time. */
export function withLastResets({ step, checks, clients }: Operation): Operation {
  const operation: Operation = { step, checks: [], clients: [] };
  for (const [index, check] of checks.entries()) {
    for (const each of needsLastReset(check) ? [check, lastResetOf(check)] : [check]) {
      operation.checks.push(each);
      operation.clients.push(clients[index]);
    }
  }
  return operation;
}

/** A lockout that began at `now` has forgotten a count's usage, as a reset does. */
export function noteLockout(
  { resets, storage }: { resets: Resets; storage: Storage },
  check: RuleCheck,
  client: string,
  now: number,
): void {
  resets.note({ step: 'reset', checks: [check], clients: [client] });
  if (storage.kind !== 'redis' || !needsLastReset(check)) return;
  const checks = [{ ...lastResetOf(check), admittedAt: now }];
  Promise.resolve(storage.store.run({ step: 'reset', checks, clients: [client] })).catch(ignore);
}
