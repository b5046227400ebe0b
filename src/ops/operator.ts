import * as v from 'valibot';
import { show, WeirError } from '../base';
import { printableId } from '../config';
import type { ClientKey, Inspection, Scope } from '../limiter';
import { asStored, clientReport } from './client-report';
import { recorderOf } from './recorder';
import type { Action, Change, ClientReport, Preview, RuleUsage } from './reports';
import { span } from './span';
import { isListed, standingOf } from './standing';

/** The operator named a limiter, a rule, a client or an override that there is not. */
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

/** A change that an operator asks for. With no `key`, an override is for everyone. */
export interface Order {
  key?: ClientKey;
  rule?: string;
  limit?: number;
  /** In milliseconds. */
  for?: number;
  /** Go on though the key has no usage, and one in other letter case has. */
  force?: boolean;
}

const VERBS: Record<Action, [toDo: string, done: string]> = {
  ban: ['Ban', 'Banned'],
  unban: ['Unban', 'Unbanned'],
  reset: ['Reset', 'Reset'],
  override: ['Set', 'Set'],
  'clear-override': ['Clear', 'Cleared'],
};

const listOfParts = v.pipe(v.string(), v.parseJson(), v.array(v.union([v.string(), v.number()])), v.minLength(2));
const amount = (number: number): string => number.toLocaleString('en');
const noEffect = (reason: string): WeirError => new WeirError('WEIR_INVALID_ARGUMENT', reason);

/** What follows the verb: the client, the limiter and the length. */
function objectOf(action: Action, limiter: string, client: string, order: Order): string {
  const place = order.rule === undefined || order.rule === limiter ? limiter : `${limiter}, rule ${order.rule}`;
  const length = order.for === undefined ? 'until it is cleared' : `for ${span(order.for)}`;
  if (action === 'override') return `the limit of ${client} on ${place} to ${amount(order.limit as number)} ${length}`;
  if (action === 'clear-override') return `the override for ${client} on ${place}`;
  return action === 'ban' ? `${client} on ${place} ${length}` : `${client} on ${place}`;
}

/** What is worth a second thought in an override. `rules` hold the limits that it replaces. */
function overrideWarnings(
  { key, rule, limit = 0, for: lengthMs }: Order,
  rules: Pick<RuleUsage, 'name' | 'limit'>[],
): string[] {
  const changed = rules.filter(({ name }) => rule === undefined || name === rule);
  const length = lengthMs === undefined ? 'until it is cleared' : `for ${span(lengthMs)}`;
  const requests = `All requests${key === undefined ? '' : ' of this client'}${rule === undefined ? '' : ` under ${rule}`}`;
  if (limit === 0) return [`${requests} will be refused ${length}.`];
  return changed.flatMap(({ name, limit: now }) => {
    if (now === null) return `The limit of ${name} is unknown, so this may lower it.`;
    return now > limit ? `This lowers ${name} from ${amount(now)} to ${amount(limit)}.` : [];
  });
}

function clientWarnings(action: Action, { rule }: Order, { isSeen, causes, linkedCauses }: ClientReport): string[] {
  const bans = causes.filter((cause) => /ban|lockout/.test(cause.kind) && (rule === undefined || cause.rule === rule));
  if (action === 'clear-override') return [];
  if (action === 'ban' || action === 'override')
    return isSeen
      ? []
      : ['No usage is recorded for this key, so it has an effect only if the app counts a client by exactly this.'];
  const others = [...new Set(linkedCauses.map(({ key }) => key))];
  return [
    ...(action === 'reset' && !isSeen ? ['No usage is recorded for this key, so there is nothing to reset.'] : []),
    ...(action === 'reset' && bans.length > 0 ? ['This lifts its ban too.'] : []),
    ...(action === 'unban' && bans.length === 0 ? ['It has no ban to lift.'] : []),
    ...(others.length > 0 ? [`Its requests may still be refused as ${others.join(', ')}.`] : []),
  ];
}

/** A limiter for people: it takes input as they type it, says what a change will do, and keeps a trail of changes. */
export class Operator {
  constructor(
    readonly limiter: Inspection,
    private readonly who: Pick<Change, 'by' | 'via'>,
  ) {}

  inspect(key: ClientKey, scope: Scope = {}): Promise<ClientReport> {
    return clientReport(this.limiter, this.keyMeant(key), typeof key === 'string' ? key.trim() : '', scope);
  }

  /** The rule that was meant. A `rules` function may yet return one of any name. */
  ruleMeant(typed: string, others: string[] = []): string {
    const { policy } = this.limiter;
    const names = new Set([...policy.knownRules().flatMap(({ name, hidden }) => (hidden ? [] : name)), ...others]);
    return policy.rulesFunction && names.size === 0 ? typed : nameMeant(typed, [...names], 'rule');
  }

  /** Checks a change and says what it would do. It throws for one that can have no effect. */
  async preview(action: Action, given: Order): Promise<Preview & { order: Order; client: ClientReport | undefined }> {
    const { name, storage, policy, settings, clock } = this.limiter;
    // Another process may have set the override, or banned the client.
    await storage.control.load().catch((error) => (action === 'clear-override' ? Promise.reject(error) : undefined));
    const client = given.key === undefined ? undefined : await this.inspect(given.key);
    // Bans and overrides outlive a deploy that removes their rule.
    const removed =
      action === 'unban'
        ? [...storage.control.bansUntil.keys()]
        : action === 'clear-override'
          ? storage.control.overrides.list(clock()).map(({ rule }) => rule)
          : [];
    const order = {
      ...given,
      rule: given.rule === undefined ? undefined : this.ruleMeant(given.rule, removed.filter(Boolean)),
    };
    if (client && action !== 'clear-override') this.refuseIfFutile(action, order, client);

    const isFreshAddress =
      client && !client.isSeen && /^[\d.]+$|^[\da-f:]+\/\d+$/.test(client.key) && settings.kind === 'middleware';
    const everyones = policy
      .knownRules()
      .flatMap(({ name, hidden, limit, returned }) =>
        hidden ? [] : { name, limit: typeof limit === 'number' && !returned ? limit : null },
      );
    const warnings = new Set([
      ...(client
        ? clientWarnings(action, order, { ...client, isSeen: client.isSeen || (action === 'ban' && !!isFreshAddress) })
        : []),
      ...(action === 'override' ? overrideWarnings(order, client?.rules ?? everyones) : []),
    ]);
    const [toDo, done] = VERBS[action];
    const object = objectOf(action, name, client?.key ?? 'everyone', order);
    return {
      question: `${toDo} ${object}?`,
      text: `${done} ${object}.`,
      warning: [...warnings].join(' ') || undefined,
      order,
      client,
    };
  }

  /** Makes a change. It rejects unless the store has it, and then says what holds. */
  async change(action: Action, given: Order): Promise<Preview> {
    const { order, client, ...preview } = await this.preview(action, given);
    // What was typed may be a credential, and such a change does nothing.
    if (client && !client.isSeen && (action === 'reset' || action === 'unban') && !client.degraded) {
      await this.apply(action, order);
      return preview;
    }
    const entry = { ...this.who, action, key: client?.key ?? null, rule: order.rule ?? null, text: preview.text };
    const record = (confirmed: boolean): Promise<void> => recorderOf(this.limiter).addChange({ ...entry, confirmed });
    try {
      await this.apply(action, order);
    } catch (error) {
      if ((error as WeirError).code !== 'WEIR_STORE_UNAVAILABLE') throw error;
      await record(false);
      const message = `Redis did not confirm this: ${preview.text} ${this.whatHolds(action, order, client)}`;
      throw new WeirError(
        'WEIR_STORE_UNAVAILABLE',
        this.limiter.storage.kind === 'redis' ? message : message.replaceAll('Redis', 'the store'),
      );
    }
    await record(true);
    return preview;
  }

  private refuseIfFutile(action: Action, { key, force }: Order, client: ClientReport): void {
    const { limiter } = this;
    const { problem, similar, isSeen } = client;
    const hint = similar.length > 0 ? ` Did you mean ${similar.map((key) => show(key)).join(' or ')}?` : '';
    if (problem) throw noEffect(problem + hint);
    if (!isSeen && !force && similar[0]?.toLowerCase() === String(key).trim().toLowerCase())
      throw new NotFound(`no usage is recorded for that key.${hint} If not, use force.`);
    if (action === 'ban' && limiter.settings.shadow) throw noEffect('this limiter is in shadow, so it refuses nobody.');
    if ((action === 'ban' || action === 'override') && isListed(limiter, 'allow', client.key))
      throw noEffect('that address is in the `allow` option, so no limit or ban applies to it.');
  }

  private async apply(action: Action, { key: typed, rule, limit, for: lengthMs }: Order): Promise<void> {
    const { limiter } = this;
    const key = typed === undefined ? undefined : this.keyMeant(typed);
    const length = lengthMs === undefined ? undefined : `${lengthMs}ms`;
    if (action === 'override') return limiter.override({ key, rule, limit: limit as number, for: length });
    if (action === 'clear-override') {
      const count = (): number => limiter.storage.control.overrides.list(limiter.clock()).length;
      const before = count();
      await limiter.clearOverride({ key, rule });
      if (count() < before) return;
      throw new NotFound('there is no such override. Give the same rule and key that it was set with.');
    }
    await (action === 'ban'
      ? limiter.ban(key as ClientKey, length as string, { rule })
      : limiter[action](key as ClientKey, { rule }));
    // In an outage the limiter queues these and resolves. On a Cluster, the client's own shard may have been up.
    if (limiter.degraded && (limiter.settings.isCopy || (await standingOf(limiter, key as ClientKey)).degraded))
      throw limiter.storage.health?.unavailable();
  }

  private whatHolds(action: Action, { rule = '', limit }: Order, client: ClientReport | undefined): string {
    const { settings, storage, clock } = this.limiter;
    if (settings.isCopy) return 'It may have arrived, and will not be sent again. Check it when Redis is back.';
    if (action === 'override' || action === 'clear-override') {
      const id = printableId(client?.key ?? '');
      const held = storage.control.overrides.list(clock()).find((each) => each.rule === rule && each.client === id);
      const here = held?.limit === limit ? 'It holds in this process now.' : 'The limits are as before for now.';
      return `${here} If Redis did receive it, it will hold in every process once Redis answers. Check the overrides then.`;
    }
    const here = settings.onStoreError === 'local' ? 'It holds in this process now' : 'It holds nowhere yet';
    return `${here}, and will reach every process when Redis is back, unless this one ends first.`;
  }

  /** The parts of an array key are typed as a JSON list. */
  private keyMeant(key: ClientKey): ClientKey {
    const { settings, policy } = this.limiter;
    if (settings.kind === 'limiter') return asStored(this.limiter, key);
    if ([policy.book.inherited, ...policy.knownRules()].every((rule) => rule.key.length === 1)) return key;
    const parts = v.safeParse(listOfParts, key);
    return parts.success ? parts.output : key;
  }
}
