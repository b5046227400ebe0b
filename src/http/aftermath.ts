import { ignore, show } from '../base';
import { isAddressKey, type Rule } from '../config';
import type { InternalDecision } from '../limiter';
import type { Exchange } from './exchange';
import type { HttpSettings } from './schema';

/** How long a handler whose client has left keeps its slots, if it never ends the response. */
const LONGEST_ORPHAN_MS = 30_000;

/** Whether anything hangs on how the response ends, besides the request's slots. */
export function needsReview({ count, resetOnSuccess }: HttpSettings, { details }: InternalDecision): boolean {
  return count !== 'all' || resetOnSuccess || details.operation.checks.some(({ rule }) => rule.resetOnSuccess);
}

/** The top-level option clears one rule only. Or a guesser could clear the others by logging in to its own account. */
function clearedByTopLevel(rules: Rule[]): Rule | undefined {
  const quotas = rules.filter(({ hidden, algorithm }) => !hidden && algorithm.kind !== 'concurrency');
  return quotas.length === 1 ? quotas[0] : quotas.find((rule) => !isAddressKey(rule.key));
}

async function review(
  { count, resetOnSuccess }: HttpSettings,
  exchange: Exchange,
  decision: InternalDecision,
  status: number,
): Promise<void> {
  const { reservation, details } = decision;
  const isCounted = typeof count === 'function' ? Boolean(await count(exchange.request, exchange.response)) : undefined;
  // A failed login may well be a redirect or a 200, which only the function can tell.
  const succeeded = status < 400 && !isCounted;
  if (succeeded) {
    const first = resetOnSuccess ? clearedByTopLevel(details.operation.checks.map(({ rule }) => rule)) : undefined;
    Promise.resolve(reservation?.reset((rule) => rule.resetOnSuccess ?? rule === first)).catch(ignore);
  }
  if (isCounted === false || count === (succeeded ? 'failed' : 'successful')) await reservation?.cancel();
}

/** When the response is over, frees the request's slots, and if it `isReviewed` gives back what `count` lets off. */
export function followUp(
  settings: HttpSettings,
  exchange: Exchange,
  decision: InternalDecision,
  isReviewed: boolean,
  warn: (message: string) => void,
): void {
  const { lease } = decision.details;
  const release = (): void => void lease?.release().catch(ignore);
  exchange.onEnd(({ status, onHandlerEnd }) => {
    if (lease && onHandlerEnd) {
      lease.releaseAfter(LONGEST_ORPHAN_MS);
      onHandlerEnd(release);
    } else release();
    // The handler has run, so a client that leaves gets nothing back.
    if (!isReviewed || status === undefined) return;
    review(settings, exchange, decision, status).catch((error: Error) => {
      warn(`the \`count\` function failed with a ${show(error?.name)}, so the request stays charged.`);
    });
  });
}
