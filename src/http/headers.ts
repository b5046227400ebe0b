import type { ServerResponse } from 'node:http';
import concurrency from '../algorithms/concurrency';
import type { RuleStatus } from '../limiter/types';
import type { Issuer, Verdict } from '../limiter/verdict';
import type { RuleCheck } from '../policy/rule';
import type { HeaderStyle } from './options';

export function seconds(milliseconds: number): number {
  return Math.ceil(milliseconds / 1000);
}

/** On a refusal, the time until a retry can pass. */
function resetMsOf({ allowed, retryAfterMs, resetMs }: Verdict): number {
  return allowed || retryAfterMs === Infinity ? resetMs : retryAfterMs;
}

function isShown({ rule }: RuleCheck): boolean {
  return !rule.shadow && !rule.hidden;
}

/** A rule's name as an RFC 9651 string, which can hold only printable ASCII. */
function quoted(name: string): string {
  const ascii = name.replace(/[^ -~]+/g, (text) => Buffer.from(text).toString('hex').replace(/../g, '%$&'));
  return `"${ascii.replace(/["\\]/g, '\\$&')}"`;
}

/** Remembers the text for the latest checks, which most limiters use for every request. */
function policyWriter(describe: (check: RuleCheck) => string): (checks: RuleCheck[]) => string {
  let latest: RuleCheck[] | undefined;
  let text = '';
  return (checks) => {
    if (checks !== latest) text = checks.filter(isShown).map(describe).join(', ');
    latest = checks;
    return text;
  };
}

function plainPolicy({ algorithm, limit, windowMs }: RuleCheck): string {
  return algorithm === concurrency ? String(limit) : `${limit};w=${seconds(windowMs)}`;
}

function namedPolicy({ algorithm, limit, windowMs, rule }: RuleCheck): string {
  return `${quoted(rule.name)};q=${limit};${algorithm === concurrency ? 'qu="concurrent-requests"' : `w=${seconds(windowMs)}`}`;
}

function namedStatus({ name, remaining, resetMs }: RuleStatus, verdict: Verdict): string {
  const isTightest = name === verdict.rule;
  return `${quoted(name)};r=${isTightest ? verdict.remaining : remaining};t=${seconds(isTightest ? resetMsOf(verdict) : resetMs)}`;
}

/** The styles that each middleware's decisions are shown in, for the limiters stacked after it. */
const stylesByIssuer = new WeakMap<Issuer, HeaderStyle[]>();

function isReportable({ grounds }: Verdict): boolean {
  return grounds.isCounted && !grounds.issuer.shadow && !grounds.tightest.shadow;
}

/** Whether the response already shows, in this style, a stacked limiter's decision that `matches`. */
function showsEarlier(
  verdict: Verdict,
  style: HeaderStyle,
  matches?: (earlier: Verdict, verdict: Verdict) => boolean,
): boolean {
  for (let { earlier } = verdict.grounds; earlier; { earlier } = earlier.grounds) {
    const isThere = isReportable(earlier) && stylesByIssuer.get(earlier.grounds.issuer)?.includes(style);
    if (isThere && (!matches || matches(earlier, verdict))) return true;
  }
  return false;
}

/** Writes one limiter's headers. */
export class HeaderWriter {
  private readonly plainPolicy = policyWriter(plainPolicy);
  private readonly namedPolicy = policyWriter(namedPolicy);

  constructor(
    issuer: Issuer,
    private readonly styles: HeaderStyle[],
  ) {
    stylesByIssuer.set(issuer, styles);
  }

  write(res: ServerResponse, verdict: Verdict): void {
    if (!isReportable(verdict)) return;
    for (const style of this.styles) {
      if (style === 'draft-8') this.writeLists(res, verdict);
      else if (!verdict.allowed || !showsEarlier(verdict, style, hasLessLeft)) this.writeTightest(res, verdict, style);
    }
  }

  private writeLists(res: ServerResponse, verdict: Verdict): void {
    const { checks } = verdict.grounds.question;
    const statuses = verdict.rules
      .filter((_, index) => !checks[index].shadow)
      .map((status) => namedStatus(status, verdict));
    const isStacked = showsEarlier(verdict, 'draft-8');
    addToList(res, 'RateLimit', statuses.join(', '), isStacked);
    addToList(res, 'RateLimit-Policy', this.namedPolicy(checks), isStacked);
  }

  private writeTightest(res: ServerResponse, verdict: Verdict, style: HeaderStyle): void {
    const { limit, remaining, grounds } = verdict;
    const resetMs = resetMsOf(verdict);
    if (style === 'legacy') {
      res.setHeader('X-RateLimit-Limit', `${limit}`);
      res.setHeader('X-RateLimit-Remaining', `${remaining}`);
      res.setHeader('X-RateLimit-Reset', `${seconds(grounds.now + resetMs)}`);
      return;
    }
    if (style === 'draft-7') {
      res.setHeader('RateLimit', `limit=${limit}, remaining=${remaining}, reset=${seconds(resetMs)}`);
    } else {
      res.setHeader('RateLimit-Limit', `${limit}`);
      res.setHeader('RateLimit-Remaining', `${remaining}`);
      res.setHeader('RateLimit-Reset', `${seconds(resetMs)}`);
    }
    res.setHeader('RateLimit-Policy', this.plainPolicy(grounds.question.checks));
  }
}

function hasLessLeft(one: Verdict, other: Verdict): boolean {
  return (one.remaining - other.remaining || other.resetMs - one.resetMs || one.limit - other.limit) < 0;
}

function addToList(res: ServerResponse, name: string, items: string, keepEarlier: boolean): void {
  const earlier = keepEarlier ? res.getHeader(name) : undefined;
  res.setHeader(name, earlier === undefined ? items : `${earlier}, ${items}`);
}
