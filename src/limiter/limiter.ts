import * as v from 'valibot';
import concurrency from '../algorithms/concurrency';
import strikes from '../algorithms/strikes';
import { show, WeirError } from '../base/errors';
import { after, type Maybe, mapDistinct } from '../base/maybe';
import type { Awaitable, Count, Duration } from '../policy/options';
import { checkOf, type Rule } from '../policy/rule';
import { optionsObject, validateArgument } from '../policy/validate';
import * as is from '../policy/values';
import { spellingOf } from '../stores/redis/keys';
import { acquire, acquireOptions, maxWait } from './acquire';
import type { Clients } from './clients';
import type { Engine } from './engine';
import { EVENTS } from './events';
import type * as api from './types';
import type { Patience } from './waiting-room';

const ACQUIRE_DEFAULTS = v.parse(acquireOptions, {});
const eventName = v.picklist(EVENTS, `use one of ${EVENTS.map(show).join(', ')}`);
const scopeOptions = v.optional(optionsObject({ plan: v.optional(v.any()), method: v.optional(is.label) }));
const wrapOptions = optionsObject({
  key: v.optional(v.any(), 'all'),
  cost: v.optional(is.orFunction(is.count)),
  maxWait,
});
const targetEntries = { rule: v.optional(is.label), key: v.optional(v.any()) };
const overrideTarget = optionsObject(targetEntries);
const overrideOptions = optionsObject({ ...targetEntries, limit: is.count, for: v.optional(is.duration) });

/** The public face of an engine: checks arguments, and turns keys into questions. */
export class EngineLimiter implements api.Limiter {
  readonly name: string;
  readonly #engine: Engine;
  readonly #clients: Clients;
  readonly #patience: Patience | undefined;

  constructor(engine: Engine, clients: Clients) {
    this.name = engine.name;
    this.#engine = engine;
    this.#clients = clients;
    this.#patience = engine.settings.maxDelay > 0 ? { maxWaitMs: engine.settings.maxDelay } : undefined;
  }

  /** For this package's other entry points. */
  get engine(): Engine {
    return this.#engine;
  }

  get degraded(): boolean {
    return this.#engine.backend.health?.isWhole === false;
  }

  // Not async, which would cost each decision on Redis three more turns of the promise queue.
  consume(key: api.ClientKey, cost?: Count, scope?: api.Scope): Promise<api.Decision> {
    try {
      const units = cost === undefined ? undefined : (is.toCount(cost) ?? validateArgument(is.count, cost, 'cost'));
      const question = this.#clients.question(key, units, scope && validateArgument(scopeOptions, scope, 'scope'));
      if (question instanceof Promise) return question.then((ready) => this.#engine.admit(ready, this.#patience));
      return Promise.resolve(this.#engine.admit(question, this.#patience));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async peek(key: api.ClientKey, scope?: api.Scope): Promise<api.Decision> {
    const readings = await this.#clients.readings(key, validateArgument(scopeOptions, scope, 'scope'));
    const verdicts = await Promise.all(
      readings.map(({ checks, clients }) => this.#engine.decide({ step: 'peek', checks, clients })),
    );
    // Refused before allowed, and used before untouched.
    return verdicts.sort(
      (a, b) =>
        b.retryAfterMs - a.retryAfterMs || Math.sign(b.resetMs) - Math.sign(a.resetMs) || a.remaining - b.remaining,
    )[0];
  }

  async acquire(key: api.ClientKey, options?: api.AcquireOptions): Promise<api.Decision> {
    const { cost, maxWait, signal } =
      options === undefined ? ACQUIRE_DEFAULTS : validateArgument(acquireOptions, options, 'options');
    return acquire(this.#engine, await this.#clients.question(key, cost, undefined), maxWait, signal);
  }

  wrap<Args extends unknown[], Result, This>(
    fn: (this: This, ...args: Args) => Awaitable<Result>,
    options: api.WrapOptions<Args> = {},
  ): (this: This, ...args: Args) => Promise<Result> {
    validateArgument(is.userFunction, fn, 'fn');
    const { key, cost, maxWait } = validateArgument(wrapOptions, options, 'options');
    const [engine, clients] = [this.#engine, this.#clients];
    return async function (...args) {
      const units = typeof cost === 'function' ? validateArgument(is.count, cost(...args), 'cost') : cost;
      const question = await clients.question(typeof key === 'function' ? key(...args) : key, units, undefined);
      const decision = await acquire(engine, question, maxWait);
      try {
        return await fn.apply(this, args);
      } finally {
        await decision.release();
      }
    };
  }

  async reset(key: api.ClientKey): Promise<void> {
    // Requests in flight are still running, and keep their slots.
    const quotas = this.#engine.policy.rules.filter((rule) => rule.algorithm !== concurrency);
    await Promise.all([this.#amend(key, 'reset', undefined, quotas), this.#amend(key, 'ban', 0)]);
  }

  async resetAll(): Promise<void> {
    this.#refuseOnOtherStore('`resetAll` needs `redis` to find every key');
    await this.#engine.store.clear();
    this.#engine.resets.noteAll();
    this.#engine.waitingRoom.wakeAll();
  }

  async ban(key: api.ClientKey, duration: Duration): Promise<void> {
    this.#refuseOnOtherStore('`ban` needs `redis` to reach other processes');
    await this.#amend(key, 'ban', validateArgument(is.duration, duration, 'duration'));
  }

  async unban(key: api.ClientKey): Promise<void> {
    const strikeRules = this.#engine.policy.rules.filter((rule) => rule.algorithm === strikes);
    await Promise.all([this.#amend(key, 'reset', undefined, strikeRules), this.#amend(key, 'ban', 0)]);
  }

  async override(options: api.OverrideOptions): Promise<void> {
    const { limit, for: durationMs, ...target } = validateArgument(overrideOptions, options, 'options');
    const { backend, clock, waitingRoom } = this.#engine;
    const until = durationMs === undefined ? null : clock() + durationMs;
    for (const { rule, client } of await this.#overrideTargets(target)) {
      backend.overrides.makeRoom(client, clock());
      await backend.sync?.write(rule, client, { rule, client, limit, until });
      backend.overrides.set({ rule, client, limit, until });
    }
    waitingRoom.wakeAll();
  }

  async clearOverride(target: api.OverrideTarget = {}): Promise<void> {
    const checked = validateArgument(overrideTarget, target, 'target');
    const { backend, clock, waitingRoom } = this.#engine;
    if (checked.rule !== undefined) await backend.sync?.load();
    const isOverridden = backend.overrides.list(clock()).some(({ rule }) => rule === checked.rule);
    for (const { rule, client } of await this.#overrideTargets(checked, isOverridden)) {
      await backend.sync?.write(rule, client, undefined);
      backend.overrides.delete(rule, client);
    }
    waitingRoom.wakeAll();
  }

  on<Event extends keyof api.LimiterEvents>(event: Event, listener: api.Listener<Event>): this {
    validateArgument(eventName, event, 'event');
    validateArgument(is.userFunction, listener, 'listener');
    this.#engine.events.on(event, listener);
    return this;
  }

  off<Event extends keyof api.LimiterEvents>(event: Event, listener: api.Listener<Event>): this {
    this.#engine.events.off(event, listener);
    return this;
  }

  close(): Promise<void> {
    return this.#engine.close();
  }

  /** Runs a step on every count that the client may have, under any plan or method. */
  async #amend(
    key: api.ClientKey,
    step: 'reset' | 'ban',
    banMs?: number,
    rules = this.#engine.policy.rules,
  ): Promise<void> {
    const { store, clock, resets, waitingRoom } = this.#engine;
    await after(this.#idsUnder(rules, key), (ids) => {
      const amendments = rules.flatMap((rule, index) => {
        const checks = [{ ...checkOf(rule, rule.limit, 0, clock()), banMs }];
        return ids[index].map((client) => {
          const amendment = { step, checks, clients: [client] };
          return store.run(amendment, () => step === 'reset' && resets.note(amendment));
        });
      });
      return Promise.all(amendments);
    });
    waitingRoom.wakeAll();
  }

  /** For each rule, the ids that it may have stored the client under. */
  #idsUnder(rules: Rule[], key: api.ClientKey): Maybe<string[][]> {
    const settings = rules.map((rule) => rule.key);
    return mapDistinct(settings, (setting) => this.#clients.ids(key, setting));
  }

  #refuseOnOtherStore(need: string): void {
    if (this.#engine.settings.store)
      throw new WeirError('WEIR_INVALID_ARGUMENT', `${need}, and this limiter has \`store\`.`);
  }

  /** With `mayBeGone`, the rule need not be one of ours: an override outlives a deploy that removes its rule. */
  async #overrideTargets(
    { rule: name, key }: api.OverrideTarget,
    mayBeGone = false,
  ): Promise<{ rule: string; client: string }[]> {
    this.#refuseOnOtherStore('overrides need `redis` to reach other processes');
    const { policy } = this.#engine;
    const visible = policy.rules.filter((rule) => !rule.hidden);
    const named = visible.filter((rule) => name === undefined || rule.name === name);
    const rules = named.length === 0 && mayBeGone ? visible : named;
    if (rules.length === 0) {
      const known = [...new Set(visible.map((rule) => show(rule.name)))].join(', ');
      throw new WeirError('WEIR_INVALID_ARGUMENT', `there is no rule ${show(name)}. Use one of ${known}.`);
    }
    const clients = key === undefined ? [''] : new Set((await this.#idsUnder(rules, key)).flat());
    return Array.from(clients, (client) => ({ rule: name ?? '', client: spellingOf(client) }));
  }
}
