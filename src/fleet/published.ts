import * as v from 'valibot';
import { show, WeirError } from '../base/errors';
import { ignore } from '../base/maybe';
import { rateLimiter } from '../http/rate-limiter';
import { createLimiter } from '../limiter/create-limiter';
import type { EngineLimiter } from '../limiter/limiter';
import { SETTINGS_VERSION, settingsKey } from '../limiter/publisher';
import { count } from '../policy/values';
import { escapePattern, Keys } from '../stores/redis/keys';
import type { Link } from '../stores/redis/link';
import { scanKeys } from '../stores/redis/scan';

/** Of what follows the prefix. A client's own key may end in `:settings` too, and another prefix may extend this one. */
const SETTINGS_KEY = /^:[\w.+~-]+:settings$/;

const functionMark = v.strictObject({ function: v.literal(true) });
const named = v.pipe(v.string(), v.parseJson(), v.object({ options: v.object({ name: v.string() }) }));
const published = v.object({
  version: v.literal(SETTINGS_VERSION),
  kind: v.picklist(['middleware', 'limiter']),
  options: v.looseObject({ name: v.string(), plans: v.optional(v.record(v.string(), v.unknown())) }),
  computedLimits: v.array(count),
});

/** The names of the limiters that have published their settings under a prefix. */
export async function publishedNames(link: Link, prefix: string): Promise<string[]> {
  const names = new Set<string>();
  for await (const keys of scanKeys(link, `${escapePattern(prefix)}:*:settings`)) {
    for (const key of keys.filter((key) => SETTINGS_KEY.test(key.slice(prefix.length)))) {
      const document = v.safeParse(named, await link.command((client) => client.get(key)));
      if (document.success) names.add(document.output.options.name);
    }
  }
  return [...names].sort();
}

function readDocument(text: string, name: string): v.InferOutput<typeof published> {
  try {
    const document = JSON.parse(text, (_, value) => (v.is(functionMark, value) ? ignore : value));
    return v.parse(published, document);
  } catch (cause) {
    const advice = 'Use the same release of express-weir as the app.';
    throw new WeirError('WEIR_INVALID_OPTION', `the settings of ${show(name)} cannot be read. ${advice}`, { cause });
  }
}

/**
 * A limiter on the same counts as the app's, or undefined if none has that name. It stands for the app's under the
 * first plan, with each computed limit as the app last worked it out.
 */
export async function rebuildLimiter(link: Link, prefix: string, name: string): Promise<EngineLimiter | undefined> {
  const text = await link.command((client) => client.get(settingsKey(new Keys(prefix, name))));
  if (text === null) return undefined;
  const { kind, options, computedLimits } = readDocument(text, name);
  const [firstPlan] = Object.keys(options.plans ?? {});
  const rebuilt: object = {
    ...options,
    plan: options.plans && (() => firstPlan),
    redis: link.connection.client,
    prefix,
    timeout: `${link.timeoutMs}ms`,
    logger: { warn: ignore },
  };
  const limiter = (kind === 'middleware' ? rateLimiter(rebuilt).limiter : createLimiter(rebuilt)) as EngineLimiter;
  const { backend, policy } = limiter.engine;
  // Before its first poll, at which it would publish.
  backend.sync?.chores.clear();
  for (const [index, rule] of policy.rules.filter(({ limitOf }) => limitOf).entries()) {
    rule.limit = computedLimits[index] ?? rule.limit;
    rule.limitOf = () => rule.limit;
  }
  return limiter;
}
