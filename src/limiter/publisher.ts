import type { Rule } from '../policy/rule';
import type { RuleSettings, Settings } from '../policy/schema';
import { shortDuration } from '../policy/wording';
import type { Client } from '../stores/redis/connection';
import type { Keys } from '../stores/redis/keys';

// What is published is part of the stored format: see docs/format.md before changing it.

export const SETTINGS_VERSION = 1;
/** Stands in for a function, whose source may hold a secret. */
const FUNCTION_MARK = { function: true };

/** Longer than a month, so that a job which runs monthly stays known. */
const KEPT_SECONDS = 35 * 86_400;
/** Whichever process finds them this old writes its own, so those of a release that was rolled back do not last. */
const STALE_SECONDS = 60;

export function settingsKey({ base }: Keys): string {
  return `${base}settings`;
}

/** Whether they came from `rateLimiter`, which fills in options that `createLimiter` lacks. */
export function isOfMiddleware(settings: Settings): boolean {
  return 'ipv6Subnet' in settings;
}

function ruleOptions(rule: RuleSettings): object {
  const { name, limit, window, algorithm, burst, key, cost, calendar, timeZone, concurrency, shadow } = rule;
  const windowText = window && shortDuration(window);
  return { name, limit, window: windowText, algorithm, burst, key, cost, calendar, timeZone, concurrency, shadow };
}

function listsOf(lists: Record<string, RuleSettings[] | false> | undefined): object | undefined {
  const entries = Object.entries(lists ?? {}).map(([name, rules]) => [name, rules ? rules.map(ruleOptions) : false]);
  return lists && Object.fromEntries(entries);
}

/** The options that say what is counted and under which key, as a user would write them. No other is published. */
function countingOptions(settings: Settings & { ipv6Subnet?: number }): object {
  const { rules, plans, methods, ban, ipv6Subnet } = settings;
  return {
    ...ruleOptions(settings),
    rules: rules?.map(ruleOptions),
    plans: listsOf(plans),
    methods: listsOf(methods),
    ban: ban && { after: ban.after, for: ban.for.map(shortDuration) },
    ipv6Subnet,
  };
}

/** Keeps a named limiter's settings in Redis, from which tools rebuild it with none of the app's code. */
export class Publisher {
  private readonly key: string;
  private readonly computedRules: Rule[];
  private published: string | undefined;

  constructor(
    keys: Keys,
    private readonly settings: Settings,
    rules: Rule[],
  ) {
    this.key = settingsKey(keys);
    this.computedRules = rules.filter((rule) => rule.limitOf);
  }

  async publish(client: Client): Promise<void> {
    const text = this.text();
    if (text === this.published && (await client.ttl(this.key)) > KEPT_SECONDS - STALE_SECONDS) return;
    await client.set(this.key, text, 'EX', KEPT_SECONDS);
    this.published = text;
  }

  private text(): string {
    const document = {
      version: SETTINGS_VERSION,
      kind: isOfMiddleware(this.settings) ? 'middleware' : 'limiter',
      options: countingOptions(this.settings),
      computedLimits: this.computedRules.map((rule) => rule.limit),
    };
    return JSON.stringify(document, (_, value) => (typeof value === 'function' ? FUNCTION_MARK : value));
  }
}
