import * as v from 'valibot';
import { show, WeirError } from '../base';
import type { Duration } from '../config';
import {
  type ClientKey,
  type Decision,
  type Inspection,
  type OverrideOptions,
  type OverrideTarget,
  type Scope,
  StoredKey,
} from '../limiter';

/** The operator named a limiter, a rule or an override that there is not. */
export class NotFound extends WeirError {
  constructor(message: string) {
    super('WEIR_INVALID_ARGUMENT', message);
  }
}

/** The one of `names` that was meant: the same, or else the only one that differs just in case and outer spaces. */
export function nameMeant(typed: string, names: string[], kind: string): string {
  if (names.includes(typed)) return typed;
  const alike = names.filter((name) => name.toLowerCase() === typed.trim().toLowerCase());
  if (alike.length === 1) return alike[0];
  const known = names.length > 0 ? ` Use one of ${names.map((name) => show(name)).join(', ')}.` : '';
  throw new NotFound(`there is no ${kind} ${show(typed)}.${known}`);
}

const listOfParts = v.pipe(v.string(), v.parseJson(), v.array(v.union([v.string(), v.number()])), v.minLength(2));

/** A limiter for people: it takes input as they type it, and says that a change is made only once the store has it. */
export class Operator {
  constructor(readonly limiter: Inspection) {}

  inspect(key: ClientKey, scope: Scope): Promise<Decision> {
    return this.limiter.peek(this.keyMeant(key), scope);
  }

  reset(key: ClientKey): Promise<void> {
    return this.confirmed(this.limiter.reset(this.keyMeant(key)));
  }

  ban(key: ClientKey, duration: Duration): Promise<void> {
    return this.confirmed(this.limiter.ban(this.keyMeant(key), duration));
  }

  unban(key: ClientKey): Promise<void> {
    return this.confirmed(this.limiter.unban(this.keyMeant(key)));
  }

  override(options: OverrideOptions): Promise<void> {
    return this.limiter.override({ ...options, ...this.targetMeant(options) });
  }

  async clearOverride(target: OverrideTarget): Promise<void> {
    const {
      storage: { control },
      clock,
    } = this.limiter;
    await control.load();
    const before = control.overrides.list(clock());
    const overridden = before.flatMap(({ rule }) => rule || []);
    await this.limiter.clearOverride(this.targetMeant(target, overridden));
    if (control.overrides.list(clock()).length < before.length) return;
    throw new NotFound('there is no such override. Give the same rule and key that it was set with.');
  }

  /** In an outage the limiter queues a change and resolves. */
  private async confirmed(change: Promise<void>): Promise<void> {
    await change;
    if (!this.limiter.degraded) return;
    throw new WeirError(
      'WEIR_STORE_UNAVAILABLE',
      'the store did not confirm the change, which may still take effect when it is back. Check the client then.',
    );
  }

  /** The parts of an array key are typed as a JSON list. */
  private keyMeant(key: ClientKey): ClientKey {
    const { settings, policy } = this.limiter;
    const keys = [policy.book.inherited.key, ...policy.knownRules().map((rule) => rule.key)];
    // An operator has what a `key` function returned, which must not go through it again.
    if (settings.kind === 'limiter')
      return settings.isCopy || keys.some(([part]) => typeof part === 'function') ? new StoredKey(key) : key;
    if (keys.every((parts) => parts.length === 1)) return key;
    const parts = v.safeParse(listOfParts, key);
    return parts.success ? parts.output : key;
  }

  private targetMeant({ rule, key }: OverrideTarget, otherRules: string[] = []): OverrideTarget {
    const visible = this.limiter.policy.knownRules().filter(({ hidden }) => !hidden);
    const names = new Set([...visible.map(({ name }) => name), ...otherRules]);
    return {
      rule: rule === undefined ? undefined : nameMeant(rule, [...names], 'rule'),
      key: key === undefined ? undefined : this.keyMeant(key),
    };
  }
}
