import { isDeepStrictEqual } from 'node:util';
import type * as v from 'valibot';
import { afterUserCall, type BoundedMap, boundedMap, type Maybe, show, WeirError } from '../base';
import { toAnchor } from './anchor';
import { ruleConflicts } from './conflicts';
import { type Inherited, type Rule, resolveRules } from './rule';
import { type KeySchema, type KeySetting, MAX_RULES, optionalAnchor, type RuleSettings, ruleSchema } from './schema';
import { validate } from './validate';
import * as is from './values';

/** How many kinds of rule are remembered. */
const MOST_REMEMBERED = 1000;
/** The kinds of one name are compared in turn, so there must be few. */
const MOST_OF_A_NAME = 100;
const VARYING = new Set(['limit', 'concurrency', 'burst', 'cost', 'anchor', 'key']);
const burst = is.between(1, is.MAX_COUNT);

type Given = Record<string, unknown>;

function invalid(problem: string): WeirError {
  return new WeirError('WEIR_INVALID_RESULT', `the \`rules\` function returned ${problem}`);
}

/** Rules that differ only in the values of `VARYING` options, so that validating one of them is enough. */
interface Kind {
  /** The options of the first such rule, each with its value or, if that may vary, with its type. */
  options: { name: string; varies: boolean; value: unknown }[];
  rule: Rule;
}

const typeOf = (value: unknown): string => (value === null ? 'null' : typeof value);

function optionsOf(given: Given): Kind['options'] {
  const options: Kind['options'] = [];
  for (const name in given) {
    const [varies, value] = [VARYING.has(name), given[name]];
    // A list is copied, since the app may change its own.
    options.push({ name, varies, value: varies ? typeOf(value) : Array.isArray(value) ? [...value] : value });
  }
  return options;
}

function isOfKind(given: Given, { options }: Kind): boolean {
  let count = 0;
  for (const name in given) {
    const known = options[count++];
    if (known?.name !== name) return false;
    const value = known.varies ? typeOf(given[name]) : given[name];
    if (value !== known.value && !isDeepStrictEqual(value, known.value)) return false;
  }
  return count === options.length;
}

/** Reads what a `rules` function returns. Each kind of rule is checked in full once, and after that only its numbers. */
export class RulesFunction {
  /** By name, the latest first. */
  private readonly remembered: BoundedMap<string, Kind[]> = boundedMap(MOST_REMEMBERED);
  private readonly schema: v.GenericSchema<unknown, RuleSettings>;
  /** How many kinds of rule it has read so far. */
  kindsRead = 0;

  constructor(
    private readonly call: is.UserFunction,
    private readonly keySchema: KeySchema,
    private readonly inherited: Inherited,
  ) {
    this.schema = ruleSchema(keySchema);
  }

  /** The rules that it has returned lately, the latest first. Their limits are those of whichever client came first. */
  known(): Rule[] {
    return [...this.remembered.values()].flat().map(({ rule }) => rule);
  }

  rulesFor(request: unknown, scope: string): Maybe<Rule[]> {
    return afterUserCall(this.call(request), (list) => {
      if (!Array.isArray(list)) throw invalid(`${show(typeof list)}: return a list of rules, or [] for no limit.`);
      if (list.length > MAX_RULES) throw invalid(`${list.length} rules: return at most ${MAX_RULES}.`);
      return list.map((given, index) => this.read(given, scope, index));
    });
  }

  /** One rule, as the function returned it. */
  read(given: Given, scope: string, index: number): Rule {
    const kinds = this.remembered.get(given?.name as string) ?? [];
    const rule =
      kinds.find((kind) => kind.rule.scope === scope && isOfKind(given, kind))?.rule ??
      this.remember(kinds, given, scope, index);
    const check = <T>(option: string, schema: v.GenericSchema<unknown, T>): T =>
      validate(schema, given[option], `rules()[${index}].${option}`, 'WEIR_INVALID_RESULT');
    const amount = (option: string): number | is.UserFunction =>
      is.toCount(given[option]) ?? check(option, is.orFunction(is.count));
    const key = typeof given.key === 'function' ? ([given.key] as KeySetting) : undefined;
    return {
      ...rule,
      limit: amount(given.concurrency === undefined ? 'limit' : 'concurrency'),
      cost: given.cost === undefined ? rule.cost : amount('cost'),
      burst: given.burst === undefined ? undefined : is.toCount(given.burst) || check('burst', burst),
      anchor: given.anchor === undefined ? undefined : (toAnchor(given.anchor) ?? check('anchor', optionalAnchor)),
      key: given.key === undefined ? rule.key : (key ?? check('key', this.keySchema)),
    };
  }

  private remember(others: Kind[], given: Given, scope: string, index: number): Rule {
    const path = `rules()[${index}]`;
    const settings = validate(this.schema, given, path, 'WEIR_INVALID_RESULT');
    const problems = ruleConflicts(settings, this.inherited.algorithm, `${path}.`);
    if (settings.name === undefined) problems.push(`\`${path}.name\` is missing. Usage is kept under it, so add one.`);
    // A field that a database row lacks must not become the default limit.
    if (settings.limit === undefined && settings.concurrency === undefined)
      problems.push(`\`${path}.limit\` is undefined: ${is.COUNT_ADVICE}.`);
    if (problems.length > 0) throw invalid(`a bad rule. ${problems.join(' ')}`);

    const [resolved] = resolveRules([settings], this.inherited, scope);
    const rule = { ...resolved, returned: { ...settings, cost: undefined, anchor: undefined, burst: undefined } };
    const kinds = [{ options: optionsOf(given), rule }, ...others].slice(0, MOST_OF_A_NAME);
    this.remembered.set(given.name as string, kinds, { size: kinds.length });
    this.kindsRead++;
    return rule;
  }
}
