import * as v from 'valibot';
import { ignore, show, WeirError } from '../base';
import { fromPublishedJson, SETTINGS_VERSION } from '../config';
import { Gate, readHttpOptions } from '../http';
import { type Inspection, keyLimiter } from '../limiter';
import { type Directory, loadRedis } from '../store';

const named = v.pipe(v.string(), v.parseJson(), v.object({ options: v.object({ name: v.string() }) }));
const anyOptions = v.record(v.string(), v.unknown());
const document = v.object({
  version: v.literal(SETTINGS_VERSION),
  kind: v.picklist(['middleware', 'limiter']),
  isLogin: v.optional(v.boolean()),
  options: v.looseObject({ name: v.string(), plans: v.optional(anyOptions) }),
  returnedRules: v.optional(v.array(v.object({ scope: v.string(), options: anyOptions })), []),
});

function readDocument(text: string, name: string): v.InferOutput<typeof document> {
  try {
    return v.parse(document, fromPublishedJson(text));
  } catch (cause) {
    const advice = 'Use the same release of express-weir as the app.';
    throw new WeirError('WEIR_INVALID_OPTION', `the settings of ${show(name)} cannot be read. ${advice}`, { cause });
  }
}

/** The limiters that have published their settings under a prefix. */
export class Published {
  private readonly directory: Directory;
  private readonly opened: Inspection[] = [];

  constructor(
    private readonly redis: string,
    readonly prefix: string,
    private readonly timeoutMs: number,
  ) {
    this.directory = loadRedis().openDirectory(redis, prefix, timeoutMs);
  }

  async names(): Promise<string[]> {
    const documents = (await this.directory.list()).map((text) => v.safeParse(named, text));
    return [...new Set(documents.flatMap(({ success, output }) => (success ? output.options.name : [])))].sort();
  }

  /** A limiter on the same counts as the app's, but with none of its functions. Undefined if none has that name. */
  async open(name: string): Promise<Inspection | undefined> {
    const text = await this.directory.find(name);
    if (text === undefined) return undefined;
    const { kind, isLogin, options, returnedRules } = readDocument(text, name);
    const { redis, prefix, timeoutMs } = this;
    const rebuilt = {
      ...options,
      plan: options.plans && ignore,
      redis,
      prefix,
      timeout: `${timeoutMs}ms`,
      logger: { warn: ignore },
    };
    const limiter =
      kind === 'limiter'
        ? keyLimiter(rebuilt, { isCopy: true })
        : new Gate({ ...readHttpOptions(rebuilt), isLogin, isCopy: true }, () => undefined).limiter;
    this.opened.push(limiter);
    for (const [index, rule] of returnedRules.entries())
      limiter.policy.rulesFunction?.read(rule.options, rule.scope, index);
    await limiter.storage.control.load();
    return limiter;
  }

  async close(): Promise<void> {
    await Promise.all(this.opened.map((limiter) => limiter.close()));
    this.directory.close();
  }
}
