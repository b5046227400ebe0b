import * as v from 'valibot';
import { show } from '../../base';
import { conflict, optionsObject, plainObject, validate } from '../../config';
import { readHttpOptions } from '../../http';

/** The middleware's options, as the file has them. */
export type Options = Record<string, unknown>;

/** nginx has 4 KB for all the headers of an answer, and a refusal's body goes in one of them. */
const LONGEST_MESSAGE = 2000;

/** What each path says for itself. */
export const OWN_OPTIONS = [
  ...['name', 'limit', 'window', 'burst', 'calendar', 'timeZone'],
  ...['anchor', 'soft', 'lockout', 'rules', 'methods'],
];
/** What a path takes from the top level, unless it says otherwise. */
const INHERITED_OPTIONS = [
  'algorithm',
  'key',
  'cost',
  'ban',
  'maxDelay',
  'shadow',
  'prefetch',
  'syncEvery',
  'message',
  'onStoreError',
];
/** What holds for all paths. */
const GATEWAY_OPTIONS = [
  ...['redis', 'prefix', 'timeout', 'maxKeys', 'headers', 'status'],
  ...['trustProxy', 'ipHeader', 'ipv6Subnet', 'credentialsPerIp', 'allow', 'deny', 'paths', 'routes'],
];

const NO_RESPONSE = 'forward auth never sees the response';
const REASONS_AGAINST = new Map([
  ['count', `${NO_RESPONSE}, so it cannot tell which requests failed`],
  ['resetOnSuccess', `${NO_RESPONSE}, so it cannot tell which requests succeeded`],
  ['concurrency', `${NO_RESPONSE}, so it cannot tell when a request ends`],
  ['alerts', 'it needs code that listens for the event'],
  ...['skip', 'handler', 'plan', 'plans', 'clock', 'logger', 'store'].map((option): [string, string] => [
    option,
    'it needs code, which JSON cannot hold',
  ]),
]);

function refuseUnusable(options: object, path = ''): void {
  for (const [option, value] of Object.entries(options)) {
    const reason = value !== undefined && REASONS_AGAINST.get(option);
    if (reason) throw conflict(`\`${path}${option}\` cannot work in a gateway: ${reason}. Remove it.`);
  }
}

/** Checks options as the middleware would, and then refuses what a gateway cannot do. `known` lists those allowed. */
function check(input: unknown, known: string[]): Options {
  const given = validate(plainObject, input);
  refuseUnusable(given);
  validate(optionsObject(Object.fromEntries(known.map((option) => [option, v.optional(v.unknown())]))), given);
  const { paths: _, ...options } = given;
  const { rules, methods, routes, message } = readHttpOptions(options);
  const lists = [
    { path: 'rules', list: rules },
    ...Object.entries(methods ?? {}).map(([method, list]) => ({ path: `methods.${method}`, list })),
    ...Object.entries(routes ?? {}).map(([route, list]) => ({ path: `routes[${show(route)}]`, list })),
  ];
  for (const { path, list } of lists)
    if (Array.isArray(list)) for (const [index, rule] of list.entries()) refuseUnusable(rule, `${path}[${index}].`);
  if (Buffer.byteLength(JSON.stringify(message ?? '')) > LONGEST_MESSAGE)
    throw conflict(`\`message\` is over ${LONGEST_MESSAGE} bytes, more than a proxy will pass on. Shorten it.`);
  return given;
}

export function readTopLevel(input: unknown): Options {
  return check(input, [...OWN_OPTIONS, ...INHERITED_OPTIONS, ...GATEWAY_OPTIONS]);
}

/** Like an entry of `methods`, a path may be `[limit, window]` or a list of rules. */
function expandList(list: unknown[]): Options {
  if (typeof list[0] === 'object') return { rules: list };
  if (list.length !== 2) throw conflict('a list is [limit, window], or several rules.');
  return { limit: list[0], window: list[1] };
}

export function readPathOptions(input: unknown): Options {
  const given = Array.isArray(input) ? expandList(input) : input;
  if (typeof given !== 'object' || given === null)
    throw conflict('use an object of options, [limit, window], a list of rules, or false for no limit.');
  const misplaced = GATEWAY_OPTIONS.find((option) => option in given);
  if (misplaced) throw conflict(`\`${misplaced}\` holds for all paths. Move it to the top level.`);
  return check(given, [...OWN_OPTIONS, ...INHERITED_OPTIONS]);
}
