import { waitFor } from '../algorithms';
import type { RuleCheck } from '../config';
import type { InternalDecision, Issuer } from '../limiter';
import type { Headers } from './exchange';
import type { HeaderStyle } from './options';

export function seconds(milliseconds: number): number {
  return Math.ceil(milliseconds / 1000);
}

/** On a refusal, the time until a retry can pass. */
function resetMsOf({ allowed, retryAfterMs, resetMs }: InternalDecision): number {
  return allowed || retryAfterMs === Infinity ? resetMs : retryAfterMs;
}

const isEnforced = ({ shadow, soft }: RuleCheck): boolean => !shadow && !soft;
const isShown = (check: RuleCheck): boolean => isEnforced(check) && !check.rule.hidden;
const isSlots = ({ algorithm }: RuleCheck): boolean => algorithm.kind === 'concurrency';

/** What remains must never be over the quota, so a burst that is over the limit is shown in its place. */
const quotaOf = ({ limit, capacity }: RuleCheck): number => Math.max(limit, capacity);

function windowOf({ limit, capacity, windowMs }: RuleCheck): number {
  return seconds(capacity > limit ? (windowMs * capacity) / limit : windowMs);
}

/** A rule's name as an RFC 9651 string, which can hold only printable ASCII. */
function quoted(name: string): string {
  const ascii = name.replace(/[^ -~]+/g, (text) => Buffer.from(text).toString('hex').replace(/../g, '%$&'));
  return `"${ascii.replace(/["\\]/g, '\\$&')}"`;
}

/** Drafts 6 and 7 require a window in each item, and forbid two with the same quota. */
function plainPolicy(checks: RuleCheck[], tightest: RuleCheck): string {
  let policy = '';
  for (const check of checks) {
    if (!isShown(check) || isSlots(check)) continue;
    if (checks.length === 1) return `${quotaOf(check)};w=${windowOf(check)}`;
    const isTwin = (other: RuleCheck): boolean =>
      isShown(other) && !isSlots(other) && quotaOf(other) === quotaOf(check);
    if (check === (isTwin(tightest) ? tightest : checks.find(isTwin)))
      policy += `${policy && ', '}${quotaOf(check)};w=${windowOf(check)}`;
  }
  return policy;
}

function namedPolicies({ details }: InternalDecision): string[] {
  return details.operation.checks
    .filter(isShown)
    .map(
      (check) =>
        `${quoted(check.rule.name)};q=${quotaOf(check)};${isSlots(check) ? 'qu="concurrent-requests"' : `w=${windowOf(check)}`}`,
    );
}

function namedStatuses(decision: InternalDecision): string[] {
  const { operation, result, listed, tightest } = decision.details;
  return decision.rules.flatMap((status, position) => {
    const [check, state] = [operation.checks[listed[position]], result.states[listed[position]]];
    if (!isEnforced(check)) return [];
    const { remaining } = check === tightest ? decision : status;
    // A rule with nothing left gives the time until it has more.
    const moreInMs =
      state.free < 1 && state.bannedUntil <= result.now ? waitFor(state, { ...check, cost: 1 }, result.now) : Infinity;
    const resetMs = check === tightest && !decision.allowed ? resetMsOf(decision) : Math.min(status.resetMs, moreInMs);
    return `${quoted(status.name)};r=${remaining};t=${seconds(resetMs)}`;
  });
}

/** The styles that each middleware's decisions are shown in, for the limiters stacked after it. */
const stylesByIssuer = new WeakMap<Issuer, HeaderStyle[]>();

export function showInStyles(issuer: Issuer, styles: HeaderStyle[]): void {
  stylesByIssuer.set(issuer, styles);
}

function isReportable({ details: { isCounted, issuer, tightest } }: InternalDecision): boolean {
  return isCounted && !issuer.shadow && tightest !== undefined && isEnforced(tightest);
}

/** The decisions of the limiters before this one that the response shows in a style, the first first. */
function shownEarlier({ details }: InternalDecision, style: HeaderStyle): InternalDecision[] {
  const isThere = (earlier: InternalDecision): unknown =>
    isReportable(earlier) && stylesByIssuer.get(earlier.details.issuer)?.includes(style);
  return details.earlier?.chain().filter(isThere).reverse() ?? [];
}

function hasLessLeft(one: InternalDecision, other: InternalDecision): boolean {
  return (one.remaining - other.remaining || other.resetMs - one.resetMs || one.limit - other.limit) < 0;
}

function tightestHeaders(decision: InternalDecision, style: HeaderStyle): Headers {
  const { operation, result } = decision.details;
  const tightest = decision.details.tightest as RuleCheck;
  const [limit, remaining, resetMs] = [`${quotaOf(tightest)}`, `${decision.remaining}`, resetMsOf(decision)];
  if (style === 'legacy')
    return [
      ['X-RateLimit-Limit', limit],
      ['X-RateLimit-Remaining', remaining],
      ['X-RateLimit-Reset', `${seconds(result.now + resetMs)}`],
    ];
  const headers: Headers =
    style === 'draft-7'
      ? [['RateLimit', `limit=${limit}, remaining=${remaining}, reset=${seconds(resetMs)}`]]
      : [
          ['RateLimit-Limit', limit],
          ['RateLimit-Remaining', remaining],
          ['RateLimit-Reset', `${seconds(resetMs)}`],
        ];
  const policy = plainPolicy(operation.checks, tightest);
  if (policy !== '') headers.push(['RateLimit-Policy', policy]);
  return headers;
}

function headersIn(style: HeaderStyle, decision: InternalDecision): Headers {
  const earlier = shownEarlier(decision, style);
  if (style !== 'draft-8')
    return decision.allowed && earlier.some((other) => hasLessLeft(other, decision))
      ? []
      : tightestHeaders(decision, style);
  const all = [...earlier, decision];
  return [
    ['RateLimit', all.flatMap(namedStatuses).join(', ')],
    ['RateLimit-Policy', all.flatMap(namedPolicies).join(', ')],
  ];
}

/** The headers to set for a decision. They replace those of earlier limiters, unless one of those has less left. */
export function headersFor(decision: InternalDecision, styles: HeaderStyle[]): Headers {
  if (!isReportable(decision)) return [];
  return styles.length === 1 ? headersIn(styles[0], decision) : styles.flatMap((style) => headersIn(style, decision));
}
