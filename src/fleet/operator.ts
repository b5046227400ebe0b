import * as v from 'valibot';
import { show, WeirError } from '../base/errors';
import { PlainClients } from '../limiter/clients';
import { EngineLimiter } from '../limiter/limiter';
import { isOfMiddleware } from '../limiter/publisher';
import type { ClientKey, Decision, OverrideOptions, OverrideTarget, Scope } from '../limiter/types';
import type { Duration } from '../policy/options';
import { isAddressKey } from '../policy/rule';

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
  const known = names.length > 0 ? ` Use one of ${names.map(show).join(', ')}.` : '';
  throw new NotFound(`there is no ${kind} ${show(typed)}.${known}`);
}

const listOfParts = v.pipe(v.string(), v.parseJson(), v.array(v.union([v.string(), v.number()])), v.minLength(2));

/** A limiter for people: it takes input as they type it, and says that a change is made only once the store has it. */
export class Operator {
  readonly limiter: EngineLimiter;

  constructor(limiter: EngineLimiter) {
    const { engine } = limiter;
    // An operator has what a `key` function returned, which must not go through it again.
    const hasKeyFunction = !isOfMiddleware(engine.settings) && engine.settings.key !== undefined;
    this.limiter = hasKeyFunction ? new EngineLimiter(engine, new PlainClients(engine.policy)) : limiter;
  }

  async inspect(key: ClientKey, scope: Scope): Promise<Decision> {
    const { engine } = this.limiter;
    const mapsKeys = !isOfMiddleware(engine.settings) && engine.policy.rules.some((rule) => !isAddressKey(rule.key));
    if (!mapsKeys) return this.limiter.peek(this.keyMeant(key), scope);
    // `peek` would call the `key` function. An operator has what that returned, which is also what a change acts on.
    const [client] = await new PlainClients(engine.policy).ids(key);
    const checks = engine.policy.setsOf(scope.plan)[0].checks(1);
    return engine.decide({ step: 'peek', checks, clients: checks.map(() => client) });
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
    const { backend, clock } = this.limiter.engine;
    await backend.sync?.load();
    const before = backend.overrides.list(clock());
    const overridden = before.flatMap(({ rule }) => rule || []);
    await this.limiter.clearOverride(this.targetMeant(target, overridden));
    if (backend.overrides.list(clock()).length < before.length) return;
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
    if (!this.limiter.engine.policy.rules.some((rule) => rule.key.length > 1)) return key;
    const parts = v.safeParse(listOfParts, key);
    return parts.success ? parts.output : key;
  }

  private targetMeant({ rule, key }: OverrideTarget, otherRules: string[] = []): OverrideTarget {
    const visible = this.limiter.engine.policy.rules.filter(({ hidden }) => !hidden);
    const names = new Set([...visible.map(({ name }) => name), ...otherRules]);
    return {
      rule: rule === undefined ? undefined : nameMeant(rule, [...names], 'rule'),
      key: key === undefined ? undefined : this.keyMeant(key),
    };
  }
}
