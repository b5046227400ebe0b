import { warn } from '../../base';
import { type LimiterCore, MADE_IN_HANDLER } from '../../limiter';
import type { Exchange } from '../exchange';

/** A limiter may be made late and then kept, as for a tenant or a route that loads on demand. So one is no evidence. */
const LEAST_USED_ONCE = 20;
/** No request can arrive in the tick in which an app is set up, so a limiter that meets one then was made in a handler. */
const LEAST_MADE_IN_HANDLER = 3;

/** The limiters with the same rules that have each served one request, since any of them served a second. */
interface Streak {
  length: number;
  /** How many limiters had been made when the first with these rules met a request. */
  readonly madeByThen: number;
}

/** For each server, by the limiters' rules. A test suite may make a new app for each request, but then a new server too. */
const streaks = new WeakMap<object, Map<string, Streak>>();
let made = 0;

function streakOf(server: object, rules: string): Streak {
  const byRules = streaks.get(server) ?? new Map<string, Streak>();
  const streak = byRules.get(rules) ?? { length: 0, madeByThen: made };
  streaks.set(server, byRules.set(rules, streak));
  return streak;
}

/** Warns of unnamed limiters that are made for each request, and so never limit. Call it as one is made, and the result for each request. */
export function watchForMadeInHandler({ settings, policy }: LimiterCore): (exchange: Exchange) => void {
  const number = ++made;
  let toWatch = settings.name === undefined ? 2 : 0;
  let streak: Streak | undefined;
  let isJustMade = true;
  void Promise.resolve().then(() => {
    isJustMade = false;
  });
  return (exchange) => {
    if (toWatch === 0) return;
    const isFirstRequest = --toWatch === 1;
    const { server, constructor: framework } = exchange;
    const isInHandler = isJustMade && server !== undefined;
    // Across a framework's servers where the evidence is strong, since supertest starts a server for each request.
    streak ??= streakOf(isInHandler ? framework : (server ?? framework), policy.book.defaultName);
    // The limiters of an app's routes are all made before its first request, so together they count as one.
    const isLate = number > streak.madeByThen;
    streak.length = isFirstRequest ? (isLate ? streak.length + 1 : 1) : 0;
    if (streak.length === (isInHandler ? LEAST_MADE_IN_HANDLER : LEAST_USED_ONCE))
      warn(settings.logger, MADE_IN_HANDLER);
  };
}
