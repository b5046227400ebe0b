import { show, WeirError } from '../base/errors';
import { adopt, after, type Maybe } from '../base/maybe';
import { boundedId, keyFunctionText, keyText } from '../policy/client-id';
import type { Policy } from '../policy/policy';
import type { ClientFinder, Question, RuleSet } from '../policy/rule-set';
import type { KeySetting } from '../policy/schema';
import type { ClientKey, Scope } from './types';

/** How a limiter's methods understand the key that they are given. */
export interface Clients {
  /** The question to ask for a request from this client. */
  question(key: ClientKey, cost: number | undefined, scope: Scope | undefined): Maybe<Question>;
  /** Every question that the key could stand for. */
  readings(key: ClientKey, scope: Scope | undefined): Maybe<Question[]>;
  /** The ids that a rule with this key setting may have stored the client under. */
  ids(key: ClientKey, setting: KeySetting): Maybe<string[]>;
}

/** The parts of a key, as text. */
export function partsOf(key: ClientKey): string[] {
  const parts = (Array.isArray(key) ? key : [key]).map(keyText);
  if (parts.length > 0 && parts.every((part): part is string => part !== undefined && part !== '')) return parts;
  const given = typeof key === 'object' && key !== null ? 'not usable' : show(key);
  throw new WeirError(
    'WEIR_INVALID_ARGUMENT',
    `\`key\` is ${given}: use text that is not empty, a number, or a list of these.`,
  );
}

function textOf(key: ClientKey): string {
  if (typeof key === 'string' && key !== '') return key;
  const parts = partsOf(key);
  return parts.length === 1 ? parts[0] : JSON.stringify(parts);
}

const findClient: ClientFinder<string> = (setting, text) => {
  const source = setting[0];
  if (typeof source !== 'function') return boundedId(text);
  return adopt(source(text), (result) => boundedId(keyFunctionText(result) ?? text));
};

/** For `createLimiter`: the key is the client, and is also what function options are called with. */
export class PlainClients implements Clients {
  /** `topKey` is the limiter's top-level `key`. Without it, `ids` takes what that function returned. */
  constructor(
    private readonly policy: Policy,
    private readonly topKey?: KeySetting,
  ) {}

  question(key: ClientKey, cost: number | undefined, scope: Scope | undefined): Maybe<Question> {
    const text = textOf(key);
    const set = scope?.plan === undefined ? this.policy.select(text, '') : this.policy.setsOf(scope.plan)[0];
    if (set instanceof Promise) return set.then((chosen) => (chosen as RuleSet).question(text, findClient, cost));
    return (set as RuleSet).question(text, findClient, cost);
  }

  readings(key: ClientKey, scope: Scope | undefined): Maybe<Question[]> {
    return after(this.question(key, 1, scope), (question) => [question]);
  }

  // A rule's own `key` function is left out: resetting one user must not reset the tenant that the user belongs to.
  ids(key: ClientKey, setting?: KeySetting): Maybe<string[]> {
    const text = textOf(key);
    return setting && setting === this.topKey ? after(findClient(setting, text), (id) => [id]) : [boundedId(text)];
  }
}
