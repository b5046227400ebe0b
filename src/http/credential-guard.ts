import type { Request } from 'express';
import { LRUCache } from 'lru-cache';
import fixedWindow from '../algorithms/fixed-window';
import { after, ignore } from '../base/maybe';
import type { Engine } from '../limiter/engine';
import type { Verdict } from '../limiter/verdict';
import type { Attempt } from '../limiter/waiting-room';
import { checkOf, counterOf, type Rule, type RuleCheck } from '../policy/rule';
import { DEFAULT_KEY } from '../policy/rule-book';
import type { Question } from '../policy/rule-set';
import type { KeySetting } from '../policy/schema';
import { amendmentOf } from '../stores/operations';
import { credentialId, credentialOf } from './request-clients';

const LONGEST_WINDOW_MS = 60_000;
const MOST_REMEMBERED = 100_000;

/**
 * A client can invent a credential for each request, and each would come with a fresh quota. So a credential's first
 * request also spends from an allowance of its address, in the same all-or-nothing step.
 */
export class CredentialGuard {
  private readonly check: RuleCheck;
  /** Each credential that has been seen, and whether an address has paid for it here. */
  private readonly seen: LRUCache<string, boolean>;

  constructor(
    private readonly engine: Engine,
    perAddress: number,
    private readonly addressOf: (req: Request) => string,
  ) {
    const windows = engine.policy.rules
      .filter((rule) => !rule.hidden && readsCredential(rule))
      .map((rule) => rule.windowMs || Infinity);
    const rule: Rule = {
      name: 'credentials-per-ip',
      counter: counterOf('credentials'),
      algorithm: fixedWindow,
      limit: perAddress,
      windowMs: Math.min(LONGEST_WINDOW_MS, Math.max(...windows)),
      key: DEFAULT_KEY,
      cost: 1,
      hasFixedCost: true,
      shadow: false,
      hidden: true,
    };
    this.check = { ...checkOf(rule, perAddress, 1, 0), blameless: true };
    // By size, since with `max` it would allocate all its room at once.
    this.seen = new LRUCache({ maxSize: Math.min(MOST_REMEMBERED, engine.settings.maxKeys), sizeCalculation: () => 1 });
  }

  /** How to ask about a request with a credential that this process has not seen. Undefined for any other. */
  attemptFor(req: Request, { checks, clients }: Question): Attempt | undefined {
    const unseen: number[] = [];
    const ids: string[] = [];
    for (let i = 0; i < checks.length; i++) {
      const { key, hidden } = checks[i].rule;
      if (hidden) continue;
      const id = key.length === 1 ? clients[i] : credentialsIn(key, req);
      if (this.seen.get(id) !== undefined || !key.some((part) => credentialOf(part, req))) continue;
      unseen.push(i);
      ids.push(id);
    }
    if (unseen.length === 0) return undefined;
    const address = this.addressOf(req);
    // A shadow rule refuses nobody, by this road either.
    const guard = { ...this.check, shadow: unseen.every((index) => checks[index].shadow) };

    return (question) => {
      const guarded: Question = {
        step: 'consume',
        checks: [...question.checks, guard],
        clients: [...question.clients, address],
      };
      return after(this.engine.decide(guarded), (verdict) => {
        if (!verdict.violated.includes(guard.rule.name)) return this.remember(ids, verdict, address);
        // It has a count, so another process has seen it, or this one before it restarted.
        const inUse = new Set(ids.filter((_, position) => verdict.rules[unseen[position]].resetMs > 0));
        if (!ids.every((id) => inUse.has(id))) return verdict;
        for (const id of ids) if (!this.seen.has(id)) this.seen.set(id, false);
        return verdict.grounds.isCharged ? verdict : this.engine.decide(question);
      });
    };
  }

  private remember(ids: string[], verdict: Verdict, address: string): Verdict {
    const { isCharged, chargeTimes, now } = verdict.grounds;
    if (!isCharged) return verdict;
    const admittedAt = chargeTimes?.at(-1) ?? now;
    if (ids.every((id) => this.seen.get(id))) {
      // A parallel request with the same credential has paid already.
      void this.engine.store.run(
        { step: 'refund', checks: [amendmentOf(this.check, 1, admittedAt)], clients: [address] },
        ignore,
      );
    }
    for (const id of ids) this.seen.set(id, true);
    return verdict;
  }
}

/** The credentials of an array key. Its other parts, such as a path, do not make a credential new. */
function credentialsIn(key: KeySetting, req: Request): string {
  let ids = '';
  for (const part of key) {
    if (part !== 'auth' && typeof part !== 'object') continue;
    const credential = credentialOf(part, req);
    if (credential !== undefined) ids += credentialId(part, credential);
  }
  return ids;
}

export function readsCredential({ key }: Rule): boolean {
  return key.some((part) => part === 'auth' || typeof part === 'object');
}
