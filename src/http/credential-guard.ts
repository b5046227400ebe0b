import { after, type BoundedMap, boundedMap, ignore } from '../base';
import {
  checkOf,
  counterOf,
  DEFAULT_KEY,
  hiddenRule,
  type KeySetting,
  type Operation,
  type Rule,
  type RuleCheck,
} from '../config';
import type { Attempt, InternalDecision, InternalLimiter } from '../limiter';
import { admissionTime, amendmentOf } from '../store';
import { credentialId, credentialOf, isCredentialPart } from './credentials';
import type { Exchange } from './exchange';

const NAME = 'credentials-per-ip';
const MINUTE_MS = 60_000;
/** By default, for each address and minute. An office has many real users, but few wrong credentials. */
const MOST_NEW_CREDENTIALS = 2500;
const MOST_REJECTED_CREDENTIALS = 100;
const MOST_REMEMBERED = 100_000;

export const readsCredential = ({ key }: Pick<Rule, 'key'>): boolean => key.some(isCredentialPart);

function guardCheck(what: string, limit: number, windowMs: number, cost: number): RuleCheck {
  const rule = hiddenRule({ hidden: 'guard', name: NAME, counter: counterOf(what), key: DEFAULT_KEY, limit, windowMs });
  return checkOf(rule, limit, cost, 0);
}

/** The credentials of an array key. Its other parts, such as a path, do not make a credential new. */
function credentialsIn(key: KeySetting, exchange: Exchange): string {
  const ids = key.filter(isCredentialPart).map((part) => {
    const credential = credentialOf(part, exchange);
    return credential && credentialId(part, credential);
  });
  return ids.join('');
}

/** Calls `listener` with the status that the app answers with, even if the client has left by then. */
function onStatus(exchange: Exchange, listener: (status?: number) => void): void {
  exchange.onEnd(({ status, onHandlerEnd }) => (onHandlerEnd ? onHandlerEnd(listener) : listener(status)));
}

/**
 * A client can invent a credential for each request, and each would come with a fresh quota. So a credential's first
 * request also spends from an allowance of its address, in the same all-or-nothing step.
 */
export class CredentialGuard {
  private readonly allowance: RuleCheck;
  /** Counts the new credentials that the app answered with 401. A request only looks at it. */
  private readonly rejections: RuleCheck | undefined;
  /** Each credential that has been seen, and whether an address has paid for it here. */
  private readonly seen: BoundedMap<string, boolean>;

  constructor(
    private readonly limiter: InternalLimiter,
    perAddress: number | undefined,
    private readonly addressOf: (exchange: Exchange) => string,
  ) {
    const windows = limiter.policy.rules
      .filter((rule) => !rule.hidden && readsCredential(rule))
      .map((rule) => rule.windowMs || MINUTE_MS);
    const windowMs =
      perAddress === undefined || windows.length === 0 ? MINUTE_MS : Math.min(MINUTE_MS, Math.max(...windows));
    this.allowance = guardCheck('credentials', perAddress ?? MOST_NEW_CREDENTIALS, windowMs, 1);
    this.rejections =
      perAddress === undefined ? guardCheck('rejected credentials', MOST_REJECTED_CREDENTIALS, windowMs, 0) : undefined;
    this.seen = boundedMap(Math.min(MOST_REMEMBERED, limiter.settings.maxKeys));
  }

  /** How to ask about a request with a credential that this process has not seen. Undefined for any other. */
  attemptFor(exchange: Exchange, { checks, clients }: Operation): Attempt | undefined {
    const unseen: number[] = [];
    const ids: string[] = [];
    for (let i = 0; i < checks.length; i++) {
      const { key, hidden } = checks[i].rule;
      if (hidden || !key.some((part) => credentialOf(part, exchange))) continue;
      const id = key.length === 1 ? clients[i] : credentialsIn(key, exchange);
      if (this.seen.get(id) !== undefined) continue;
      unseen.push(i);
      ids.push(id);
    }
    if (unseen.length === 0) return undefined;
    const address = this.addressOf(exchange);
    // A rule in shadow must not cause a refusal here either.
    const shadow = unseen.every((index) => checks[index].shadow);
    const guards = [this.allowance, this.rejections].flatMap((check) => (check ? { ...check, shadow } : []));

    return (operation) => {
      const guarded: Operation = {
        step: 'consume',
        checks: [...operation.checks, ...guards],
        clients: [...operation.clients, ...guards.map(() => address)],
      };
      return after(this.limiter.decide(guarded), (decision) => {
        const { listed, isCharged } = decision.details;
        if (!decision.violated.includes(NAME))
          return isCharged ? this.remember(ids, decision, checks.length, exchange) : decision;
        // The address has used its allowance. But a credential that has a count is not new: another process has seen
        // it, or this one before it restarted.
        const inUse = new Set(
          ids.filter((_, position) => decision.rules[listed.indexOf(unseen[position])].resetMs > 0),
        );
        if (!ids.every((id) => inUse.has(id))) return decision;
        for (const id of ids) if (!this.seen.has(id)) this.seen.set(id, false);
        return isCharged ? decision : this.limiter.decide(operation);
      });
    };
  }

  /** `index` is that of the allowance among the decision's checks. */
  private remember(ids: string[], decision: InternalDecision, index: number, exchange: Exchange): InternalDecision {
    const { rejections } = this;
    const { operation, result } = decision.details;
    const amend = (step: 'refund' | 'charge', check: RuleCheck): void => {
      const send = async (): Promise<unknown> =>
        this.limiter.amend({ step, checks: [check], clients: [operation.clients[index]] });
      send().catch(ignore);
    };
    // A parallel request with the same credential may have paid already.
    if (ids.every((id) => this.seen.get(id)))
      amend('refund', amendmentOf(this.allowance, 1, admissionTime(result.states[index], result.now)));
    else if (rejections) onStatus(exchange, (status) => status === 401 && amend('charge', { ...rejections, cost: 1 }));
    for (const id of ids) this.seen.set(id, true);
    return decision;
  }
}
