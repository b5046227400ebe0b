import { show, WeirError } from '../base/errors';
import { type Clients, partsOf } from '../limiter/clients';
import type { ClientKey, Scope } from '../limiter/types';
import type { Policy } from '../policy/policy';
import type { Question } from '../policy/rule-set';
import type { KeyPart, KeySetting } from '../policy/schema';
import type { AddressFinder } from './client-address';
import { isStoredId, joinedId, textId } from './client-ids';
import { credentialId } from './request-clients';

/** For a middleware's `.limiter`, which is given a client as an operator knows it, and no request. */
export class OperatorClients implements Clients {
  constructor(
    private readonly policy: Policy,
    private readonly addresses: AddressFinder,
  ) {}

  question(key: ClientKey, cost: number | undefined, scope: Scope | undefined): Question {
    return this.readings(key, scope, cost ?? null)[0];
  }

  /** A rule that cannot have counted such a key, as one by address cannot a user's id, is left out. */
  readings(key: ClientKey, scope: Scope | undefined, cost: number | null = 1): Question[] {
    const questions = this.policy.setsOf(scope?.plan, scope?.method?.toUpperCase()).flatMap((set) => {
      const candidates = set.checks(cost ?? undefined).map((check) => ({ check, ids: this.ids(key, check.rule.key) }));
      const known = candidates.filter(({ ids }) => ids.length > 0);
      if (known.every(({ check }) => check.rule.hidden)) return [];
      const checks = known.map(({ check }) => check);
      const readings = Math.max(...known.map(({ ids }) => ids.length));
      return Array.from({ length: readings }, (_, reading): Question => {
        return { step: 'consume', checks, clients: known.map(({ ids }) => ids[reading] ?? ids[0]) };
      });
    });
    if (questions.length > 0) return questions;
    throw new WeirError(
      'WEIR_INVALID_ARGUMENT',
      `no rule of this limiter counts such a client under ${show(scope ?? {})}.`,
    );
  }

  ids(key: ClientKey, setting: KeySetting): string[] {
    const parts = partsOf(key);
    const ids = this.idsUnder(setting, parts);
    if (ids.length > 0 || this.policy.rules.some((rule) => this.idsUnder(rule.key, parts).length > 0)) return ids;
    const { length } = setting;
    if (parts.length === 1 && length === 1) return [textId(parts[0])];
    const advice = length === 1 ? 'give one value' : `give a list of its ${length} parts, or the \`key\` of a decision`;
    throw new WeirError('WEIR_INVALID_ARGUMENT', `\`key\` does not fit this limiter's \`key\` option: ${advice}.`);
  }

  private idsUnder(setting: KeySetting, parts: string[]): string[] {
    if (parts.length === 1 && isStoredId(parts[0])) {
      const isText = setting.length === 1 && typeof setting[0] === 'function';
      return isText ? [parts[0], textId(parts[0])] : parts;
    }
    if (parts.length !== setting.length) return [];
    const choices = setting.map((part, index) => this.partIds(part, parts[index]));
    if (choices.length === 1) return choices[0];
    const combinations = choices.reduce<string[][]>(
      (heads, ids) => heads.flatMap((head) => ids.map((id) => [...head, id])),
      [[]],
    );
    return combinations.map(joinedId);
  }

  /** An address may also be what a credential or a function fell back to. */
  private partIds(part: KeyPart, text: string): string[] {
    const address = this.addresses.locate(text.replace(/(:[^/]*)\/\d+\s*$/, '$1'));
    const addressIds = address ? [address.id] : [];
    if (typeof part === 'function') return [textId(text), ...addressIds];
    if (part === 'ip' || part === 'x-forwarded-for' || address) return addressIds;
    return [credentialId(part, text.trim())];
  }
}
