import { WeirError } from '../base';
import type { KeyPart, KeySetting, Policy } from '../config';
import { type ClientKey, partsOf } from '../limiter';
import type { AddressFinder } from './client-address';
import { isStoredId, joinedId, textId } from './client-ids';
import { credentialId } from './credentials';

/** Finds a client from what an operator knows of it, with no request: an address, a user id, a token. */
export class OperatorClients {
  /** `readName` turns what was typed into what a key function would have returned. */
  constructor(
    private readonly policy: Policy,
    private readonly addresses: AddressFinder,
    private readonly readName: (text: string) => string,
  ) {}

  /** The ids that a rule with this `key` option may have stored the client under. None if it counts another kind. */
  ids(key: ClientKey, setting: KeySetting): string[] {
    const parts = partsOf(key);
    const ids = this.idsUnder(setting, parts);
    if (ids.length > 0 || this.policy.knownRules().some((rule) => this.idsUnder(rule.key, parts).length > 0))
      return ids;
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
    if (typeof part === 'function') return [textId(this.readName(text)), ...addressIds];
    if (part === 'ip' || part === 'x-forwarded-for' || address) return addressIds;
    return [credentialId(part, text.trim())];
  }
}
