import type { Command } from 'commander';
import { shortDuration } from '../../base';
import { is, validateArgument } from '../../config';
import type { Inspection, Scope } from '../../limiter';
import { describeLimiter, FleetHistory, highestUsage, topClients } from '../../ops';
import type { SharedHistory } from '../../store';
import { CliError, EXIT, formatNumber, note, print } from '../output';
import { noAnswer, withFleet, withOperator } from './fleet';
import { decisionView, listView, type TopReport, topView } from './views';

interface Target {
  key?: string;
  rule?: string;
}

const LIMITER_HELP = "the limiter's name";
const KEY_HELP = 'an address, a user id, a token, a key as `top` shows it, or a JSON list of the parts of an array key';
const DEFAULT_BAN = '1h';

function list(_options: object, command: Command): Promise<void> {
  return withFleet(command, async (fleet) => {
    const limiters = (await fleet.all()).map(describeLimiter);
    print(command, limiters, () => (limiters.length > 0 ? listView(limiters) : [`No limiters. ${fleet.hint}`]));
  });
}

async function topOf(limiter: Inspection, most: number): Promise<TopReport> {
  const history = new FleetHistory(limiter.storage.control.history as SharedHistory);
  const usage = await highestUsage(limiter, most);
  return { limiter: limiter.name, usage, ...(await topClients(history, limiter.clock(), most)) };
}

function top(name: string | undefined, options: { count: string }, command: Command): Promise<void> {
  const most = validateArgument(is.between(1, 10_000), options.count, '--count');
  return withFleet(command, async (fleet) => {
    const reports: TopReport[] = [];
    const limiters = name === undefined ? await fleet.all() : [await fleet.find(name)];
    for (const limiter of limiters) reports.push(await topOf(limiter, most));
    print(command, reports, () =>
      reports.length > 0 ? reports.flatMap(topView).slice(1) : [`No limiters. ${fleet.hint}`],
    );
  });
}

function inspect(_name: string, key: string, scope: Scope, command: Command): Promise<void> {
  return withOperator(command, async (operator) => {
    const decision = await operator.inspect(key, scope);
    if (decision.degraded) throw noAnswer();
    print(command, decision, () => decisionView(decision));
    const { plans } = describeLimiter(operator.limiter);
    if (plans.length > 1 && scope.plan === undefined)
      note(`this is under the client's last plan, or ${plans[0]} if that is not known. For another, add --plan.`);
  });
}

/** Reports a change that Redis has confirmed. The key is left out, since it may be a credential. */
function done(command: Command, { name }: Inspection, message: string): void {
  print(command, { ok: true, limiter: name, action: command.name() }, () => [`${name}: ${message}.`]);
}

function reset(_name: string, key: string, _options: object, command: Command): Promise<void> {
  return withOperator(command, async (operator) => {
    await operator.reset(key);
    done(command, operator.limiter, "the client's usage, strikes and ban are reset");
  });
}

function ban(
  _name: string,
  key: string,
  bare: string | undefined,
  options: { for?: string },
  command: Command,
): Promise<void> {
  if (bare !== undefined && options.for !== undefined) throw new CliError('give the duration once.', EXIT.usage);
  const duration = shortDuration(validateArgument(is.duration, bare ?? options.for ?? DEFAULT_BAN, '--for'));
  return withOperator(command, async (operator) => {
    await operator.ban(key, duration);
    done(command, operator.limiter, `the client is banned for ${duration}`);
  });
}

function unban(_name: string, key: string, _options: object, command: Command): Promise<void> {
  return withOperator(command, async (operator) => {
    await operator.unban(key);
    done(command, operator.limiter, 'the client is not banned now');
  });
}

function targetText({ key, rule }: Target): string {
  return `${rule === undefined ? 'every rule' : `the rule ${rule}`}, for ${key === undefined ? 'everyone' : 'this client'}`;
}

function set(_name: string, options: Target & { limit: string; for?: string }, command: Command): Promise<void> {
  const limit = validateArgument(is.count, options.limit, '--limit');
  const lasts =
    options.for === undefined ? undefined : shortDuration(validateArgument(is.duration, options.for, '--for'));
  return withOperator(command, async (operator) => {
    await operator.override({ key: options.key, rule: options.rule, limit, for: lasts });
    const end = lasts ? `for ${lasts}` : 'until it is unset';
    done(command, operator.limiter, `the limit is ${formatNumber(limit)} in ${targetText(options)}, ${end}`);
  });
}

function unset(_name: string, target: Target, command: Command): Promise<void> {
  return withOperator(command, async (operator) => {
    await operator.clearOverride(target);
    done(command, operator.limiter, `removed the override of ${targetText(target)}`);
  });
}

/** The commands that look at and change running limiters, through Redis. */
export function addOperateCommands(program: Command): void {
  const onLimiter = (name: string, description: string): Command =>
    program.command(name).description(description).argument('<limiter>', LIMITER_HELP);
  const onClient = (name: string, description: string): Command =>
    onLimiter(name, description).argument('<key>', KEY_HELP);
  const onOverride = (name: string, description: string): Command =>
    onLimiter(name, description)
      .option('--key <key>', `one client rather than everyone: ${KEY_HELP}`)
      .option('--rule <rule>', 'one rule rather than all');

  program.command('list').description('show the named limiters, with their rules and overrides').action(list);
  program
    .command('top')
    .description('show the clients that have used most, and those refused most')
    .argument('[limiter]', `${LIMITER_HELP} (default: all)`)
    .option('-n, --count <count>', 'how many clients to show', '10')
    .action(top);
  onClient('inspect', 'show what a client has left, and spend nothing')
    .option('--plan <plan>', "the client's plan (default: its last, or the first)")
    .option('--method <method>', 'an HTTP method (default: the one with least left)')
    .action(inspect);
  onClient('reset', "forget a client's usage, strikes and ban").action(reset);
  onClient('ban', 'refuse a client for a time')
    .argument('[duration]', 'the same as --for')
    .option('--for <duration>', `how long: seconds, or text such as 15m (default: ${DEFAULT_BAN})`)
    .action(ban);
  onClient('unban', "lift a ban, and forget the client's strikes").action(unban);
  onOverride('set', 'change a limit in every process, keeping usage so far')
    .requiredOption('--limit <limit>', 'the limit to use instead')
    .option('--for <duration>', 'how long: seconds, or text such as 15m (default: until it is unset)')
    .action(set);
  onOverride('unset', 'remove the override that was set with the same --key and --rule').action(unset);
}
