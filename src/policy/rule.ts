import { algorithms } from '../algorithms';
import calendar from '../algorithms/calendar';
import concurrency from '../algorithms/concurrency';
import { productQuotient } from '../algorithms/exact';
import leakyBucket from '../algorithms/leaky-bucket';
import tokenBucket from '../algorithms/token-bucket';
import type { Algorithm } from '../algorithms/types';
import { digest } from '../base/text';
import type { StoreCheck } from '../stores/contract';
import { Periods } from './periods';
import type { KeySetting, RuleSettings } from './schema';
import { conflict } from './validate';
import type { UserFunction } from './values';
import { shortDuration } from './wording';

/** A slot that its holder has not renewed for this long is free again. */
export const LEASE_MS = 12_000;
const DEFAULT_LIMIT = 20;
const DEFAULT_WINDOW_MS = 60_000;
const LONGEST_DEFAULT_HOLD_MS = 5000;
const MOST_LOG_ENTRIES = 10_000_000;

/** A rule with all its defaults filled in. */
export interface Rule {
  name: string;
  counter: string;
  algorithm: Algorithm;
  /** If `limitOf` is set, what that last returned: the best answer for an operator, who has no request to show it. */
  limit: number;
  limitOf?: UserFunction;
  /** 0 for a calendar rule, whose periods vary. */
  windowMs: number;
  periods?: Periods;
  burst?: number;
  key: KeySetting;
  cost: number;
  costOf?: UserFunction;
  /** The rule states its own cost as a number, which a cost passed to `consume` leaves alone. */
  hasFixedCost: boolean;
  shadow: boolean;
  /** Part of the machinery, such as a ban's strikes. Decisions and headers do not list it. */
  hidden: boolean;
  banLengthsMs?: number[];
  /** For a rule whose limit is a multiple of its namesake's: what to multiply an override by. */
  overrideFactor?: number;
}

export interface RuleCheck extends StoreCheck {
  rule: Rule;
}

/** What a rule takes from the top level, unless it says otherwise. */
export type Inherited = Pick<RuleSettings, 'algorithm' | 'cost'> & { key: KeySetting };

function refuseTogether(
  settings: RuleSettings,
  path: string,
  option: keyof RuleSettings,
  others: (keyof RuleSettings)[],
): void {
  const other = others.find((name) => settings[name] !== undefined);
  if (settings[option] !== undefined && other) {
    throw conflict(
      `\`${path}${option}\` cannot go with \`${other}\`. Remove one, or make them two entries of \`rules\`.`,
    );
  }
}

function algorithmOf(settings: RuleSettings, inherited: Inherited, path: string): Algorithm {
  refuseTogether(settings, path, 'concurrency', ['limit', 'window', 'calendar', 'algorithm', 'burst', 'cost']);
  refuseTogether(settings, path, 'calendar', ['window', 'algorithm', 'burst']);
  if (settings.timeZone && !settings.calendar)
    throw conflict(`\`${path}timeZone\` needs \`calendar\`. Add it, or remove this.`);
  if (settings.concurrency !== undefined) return concurrency;
  if (settings.calendar) return calendar;
  const algorithm = algorithms[settings.algorithm ?? inherited.algorithm ?? 'fixed-window'];
  if (settings.burst !== undefined && algorithm !== tokenBucket && algorithm !== leakyBucket) {
    throw conflict(
      `\`${path}burst\` means nothing to '${algorithm.name}'. Remove it, or use algorithm: 'token-bucket'.`,
    );
  }
  return algorithm;
}

/** `path` is how an error names the rule's place, such as `rules[1].`. Its counter is for its list to set. */
export function resolveRule(settings: RuleSettings, inherited: Inherited, path: string): Rule {
  const algorithm = algorithmOf(settings, inherited, path);
  const isSlots = algorithm === concurrency;
  const limit = settings.concurrency ?? settings.limit ?? DEFAULT_LIMIT;
  const cost = isSlots ? 1 : (settings.cost ?? inherited.cost ?? 1);
  const periods = settings.calendar && new Periods(settings.calendar, settings.timeZone ?? 'UTC');
  const windowMs = isSlots ? LEASE_MS : periods ? 0 : (settings.window ?? DEFAULT_WINDOW_MS);
  if (algorithm.keepsLog && typeof limit === 'number' && Math.min(limit, windowMs) > MOST_LOG_ENTRIES) {
    throw conflict(
      `\`${path}limit\` is ${limit}, too many for 'sliding-log' to remember one by one. Use 'sliding-window'.`,
    );
  }
  const amount = typeof limit === 'number' ? limit : 'n';
  return {
    name:
      settings.name ?? (isSlots ? `${amount}-at-once` : `${amount}-per-${periods?.unit ?? shortDuration(windowMs)}`),
    counter: '',
    algorithm,
    limit: typeof limit === 'number' ? limit : DEFAULT_LIMIT,
    limitOf: typeof limit === 'number' ? undefined : limit,
    windowMs,
    periods,
    burst: settings.burst,
    key: settings.key ?? inherited.key,
    cost: typeof cost === 'number' ? cost : 1,
    costOf: typeof cost === 'number' ? undefined : cost,
    hasFixedCost: isSlots || typeof settings.cost === 'number',
    shadow: settings.shadow ?? false,
    hidden: false,
  };
}

/** Names a count by what gives its state a meaning. Part of the stored format. */
export function counterOf(...identity: (string | number)[]): string {
  return digest(JSON.stringify(identity), 5);
}

function capacityOf({ algorithm, burst, windowMs }: Rule, limit: number): number {
  if (limit === 0) return 0;
  if (burst !== undefined) return burst;
  return algorithm === leakyBucket
    ? Math.min(limit, 1 + productQuotient(limit, LONGEST_DEFAULT_HOLD_MS, windowMs))
    : limit;
}

/** The rule as it applies to one request. Only a calendar rule reads `now`. */
export function checkOf(rule: Rule, limit: number, cost: number, now: number): RuleCheck {
  const boundaries = rule.periods?.around(now);
  return {
    rule,
    counter: rule.counter,
    algorithm: rule.algorithm,
    limit,
    windowMs: boundaries ? boundaries[2] - boundaries[1] : rule.windowMs,
    capacity: capacityOf(rule, limit),
    cost,
    shadow: rule.shadow,
    steps: boundaries ?? rule.banLengthsMs,
    // Refunds and waits set these on a copy, which is ten times slower if it has to add them.
    admittedAt: undefined,
    reserved: undefined,
    patienceMs: undefined,
  };
}

export function isAddressKey(key: KeySetting): boolean {
  return key.every((part) => part === 'ip' || part === 'x-forwarded-for');
}
