import * as v from 'valibot';
import { adopt } from '../base';
import { is, optionsObject, plainObject, ruleSchema, validate } from '../config';
import type { Decision, InternalDecision, InternalLimiter } from '../limiter';
import { foldName } from './fold-name';
import { NO_CLIENT } from './request-clients';
import { entries, type HttpSettings, key, readHttpOptions } from './schema';

const PAIR_RULE = 'name-and-address';
const NAME_RULE = 'name';

const pair = v.strictTuple([entries.limit, entries.window], 'a list is [limit, window]');
const otherRule = v.lazy((value) => (Array.isArray(value) ? pair : is.orFalse(ruleSchema(key))));

const SHARED: (keyof typeof entries)[] = [
  'name',
  'limit',
  'window',
  'lockout',
  'algorithm',
  'shadow',
  'ban',
  'redis',
  'store',
  'prefix',
  'onStoreError',
  'timeout',
  'maxKeys',
  'clock',
  'logger',
  'skip',
  'trustProxy',
  'ipHeader',
  'ipv6Subnet',
  'allow',
  'deny',
  'count',
  'headers',
  'message',
  'status',
  'handler',
];

const schema = optionsObject({
  ...Object.fromEntries(SHARED.map((option) => [option, entries[option]])),
  username: is.userFunction,
  perAddress: v.optional(otherRule),
  perName: v.optional(otherRule),
});

/** `given` is the option that may change the rule or remove it. */
function ruleFrom(given: unknown, name: string, ruleKey: unknown, [limit, window]: [number, string]): object[] {
  if (given === false) return [];
  const changes = Array.isArray(given)
    ? { limit: given[0], window: given[1] }
    : (given as { calendar?: string } | undefined);
  const period = changes && 'calendar' in changes ? {} : { window };
  return [{ name, limit, ...period, ...changes, key: ruleKey }];
}

/** The key function of the two rules that count by name. It calls `username` once for both. */
function nameFinder(username: is.UserFunction): (request: object) => unknown {
  const names = new WeakMap<object, unknown>();
  const read = (given: unknown): unknown =>
    (['string', 'number', 'bigint'].includes(typeof given) && foldName(String(given))) || NO_CLIENT;
  return (request) => {
    if (!names.has(request)) names.set(request, adopt(username(request), read));
    return names.get(request);
  };
}

/** Checks the options of `loginLimiter`, and gives the settings of the limiter that they stand for. */
export function readLoginOptions(options: unknown): HttpSettings {
  const { username } = validate(schema, options);
  const {
    username: _,
    limit = 5,
    window = '15m',
    lockout,
    perAddress,
    perName,
    count = 'failed',
    ...others
  } = validate(plainObject, options);
  const name = nameFinder(username);
  const rules = [
    { name: PAIR_RULE, limit, window, lockout, key: [name, 'ip'], resetOnSuccess: true },
    ...ruleFrom(perAddress, 'address', 'ip', [50, '15m']),
    ...ruleFrom(perName, NAME_RULE, name, [100, '1d']),
  ];
  return { ...readHttpOptions({ ...others, count, rules }), isLogin: true };
}

/** The id of the name in that of a name and an address, unless the two are so long that they were hashed. */
const nameIn = (pairId: string): string | undefined => /^\[(\S+) /.exec(pairId)?.[1];

/** Notes from which addresses each name has used up its attempts, so that `reset(name)` can find those counts. */
export function noteSpentPairs(limiter: InternalLimiter): void {
  const note = (decision: Decision): void => {
    const [pair] = decision.rules;
    if (pair?.name !== PAIR_RULE || pair.remaining > 0) return;
    const { checks, clients } = (decision as InternalDecision).details.operation;
    const name = clients[checks.findIndex(({ rule }) => rule.name === NAME_RULE)] ?? nameIn(clients[0]);
    if (name === undefined) return;
    const digest = [...clients[0]].reduce((sum, character) => (sum * 31 + character.charCodeAt(0)) % 2 ** 46, 0);
    const keptMs = 2 * Math.min(Math.max(pair.resetMs, checks[0].windowMs), is.MAX_DURATION_MS);
    limiter.storage.control.note(name, digest, keptMs, () => ({ [`pair:${clients[0]}`]: '' }));
  };
  limiter.on('allowed', note).on('refused', note).on('banned', note);
}

/** The ids of the name-and-address counts that a name has used up. */
export async function spentPairsOf(limiter: InternalLimiter, nameId: string): Promise<string[]> {
  const notes = await limiter.storage.control.notesOn(nameId);
  return Object.keys(notes).flatMap((field) => /^pair:(.*)/s.exec(field)?.[1] ?? []);
}
