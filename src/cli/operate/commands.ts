import { once } from 'node:events';
import type { Command, Option } from 'commander';
import { is, MOST_PUBLISHED_ADDRESSES, validateArgument } from '../../config';
import { type Inspection, listBans, type Scope, whyNothingIsKept } from '../../limiter';
import {
  type Action,
  addressIn,
  type ChangeOptions,
  describeLimiter,
  type ExportedRow,
  exportedUsage,
  formatNumber,
  highestUsage,
  inspectEverywhere,
  RedisHistory,
  recentChanges,
  topClients,
  typedCount,
  typedDuration,
} from '../../ops';
import type { SharedHistory } from '../../store';
import { valueOption } from '../arguments';
import { CliError, EXIT, escaped, type GlobalOptions, note, print } from '../output';
import { Progress } from '../progress';
import { confirm, hasTerminal } from './confirm';
import { withOperator, withPublished } from './connect';
import { usageAsCsv, usageAsJson } from './usage-formats';
import { bansView, changesView, clientView, listView, type TopReport, topView } from './views';

const LIMITER_HELP = "the limiter's name";
const KEY_HELP = 'an address, a user id, a token, a key as `top` shows it, or a JSON list of the parts of an array key';
const DEFAULT_BAN_MS = 3_600_000;

const historyOf = ({ storage, clock }: Inspection): RedisHistory =>
  new RedisHistory(storage.records().history as SharedHistory, clock);

function list(_options: object, command: Command): Promise<void> {
  return withPublished(command, async (published) => {
    const limiters = (await published.all()).map(describeLimiter);
    print(command, limiters, () => (limiters.length > 0 ? listView(limiters) : [`No limiters. ${published.hint}`]));
  });
}

function top(name: string | undefined, { count }: { count: number }, command: Command): Promise<void> {
  return withPublished(command, async (published) => {
    const reports: TopReport[] = [];
    for (const limiter of name === undefined ? await published.all() : [await published.find(name)]) {
      const usage = await highestUsage(limiter, count);
      reports.push({ limiter: limiter.name, usage, ...(await topClients(historyOf(limiter), limiter.clock(), count)) });
    }
    print(command, reports, () =>
      reports.length > 0 ? reports.flatMap(topView).slice(1) : [`No limiters. ${published.hint}`],
    );
  });
}

function inspect(_name: string, key: string, scope: Scope, command: Command): Promise<void> {
  return withOperator(command, async (operator, published) => {
    const others = (await published.beside(operator.limiter)).map((limiter) => ({ id: limiter.name, limiter }));
    const client = await inspectEverywhere(operator, key, scope, others);
    if (client.degraded) throw new CliError('Redis did not answer.', EXIT.unavailable);
    const omitted = addressIn(client.key) ? published.omitted : [];
    const mayBeDenied = omitted.some(({ limiter, list }) => limiter === client.limiter && list === 'deny');
    if (mayBeDenied && client.allowed) client.outcome = 'unknown';
    print(command, client, () => clientView(client, operator.limiter.policy.book.plans.size > 0));
    const size = `over ${formatNumber(MOST_PUBLISHED_ADDRESSES)} entries`;
    for (const { limiter, list } of omitted)
      note(`The \`${list}\` list of ${limiter} has ${size}, so this answer leaves it out. The dashboard knows it.`);
  });
}

function bans(_name: string, _options: object, command: Command): Promise<void> {
  return withOperator(command, async ({ limiter }) => {
    const found = await listBans(limiter, Infinity);
    print(command, found, () => bansView(found));
  });
}

function changes(_name: string, _options: object, command: Command): Promise<void> {
  return withOperator(command, async ({ limiter }) => {
    const found = await recentChanges(historyOf(limiter));
    print(command, found, () => changesView(found));
  });
}

async function* withProgress(pages: AsyncIterable<ExportedRow[]>): AsyncGenerator<ExportedRow[]> {
  const progress = new Progress(process.stderr);
  let count = 0;
  try {
    for await (const page of pages) {
      if (process.stdout.isTTY && page.length > 0) progress.clear();
      yield page;
      count += page.length;
      progress.show('Exporting', count, undefined, 'rows');
    }
  } finally {
    progress.clear();
  }
}

function usage(_name: string, { rule, ended }: { rule?: string; ended?: boolean }, command: Command): Promise<void> {
  return withOperator(command, async (operator) => {
    const format = command.optsWithGlobals<GlobalOptions>().json ? usageAsJson : usageAsCsv;
    // Kept usage outlives a deploy that removes its rule.
    const isFormer =
      ended &&
      !operator.limiter.policy.knownRules().some(({ name }) => name.toLowerCase() === rule?.trim().toLowerCase());
    const options = { rule: rule === undefined || isFormer ? rule : operator.ruleMeant(rule), ended };
    const notKept = ended && whyNothingIsKept(operator.limiter, options.rule);
    if (notKept) note(escaped(notKept));
    for await (const text of format(withProgress(exportedUsage(operator.limiter, options)))) {
      if (process.stdout.write(text)) continue;
      // A reader that has seen enough, such as `head`, closes the pipe.
      if (process.stdout.destroyed || !(await once(process.stdout, 'drain').catch(() => false))) return;
    }
  });
}

function report(command: Command, limiter: Inspection, { text, warning }: { text: string; warning?: string }): void {
  print(command, { ok: true, limiter: limiter.name, action: command.name(), warning }, () => [escaped(text)]);
  if (warning) note(escaped(warning));
}

function change(command: Command, action: Action, options: ChangeOptions): Promise<void> {
  return withOperator(command, async (operator) => {
    if (hasTerminal() && !options.force) {
      const { confirmation } = (await operator.prepare(action, options)).preview;
      if (confirmation && !(await confirm(confirmation))) throw new CliError('nothing was changed.');
    }
    report(command, operator.limiter, await operator.change(action, options));
  });
}

function forget(_name: string, key: string, { force }: ChangeOptions, command: Command): Promise<void> {
  return withOperator(command, async (operator) => {
    const question = `Erase all that ${operator.limiter.name} has of ${key}, with usage that is not billed yet? This cannot be undone.`;
    if (hasTerminal() && !force && !(await confirm(question))) throw new CliError('nothing was changed.');
    report(command, operator.limiter, await operator.forget(key));
  });
}

function changeClient(_name: string, key: string, options: ChangeOptions, command: Command): Promise<void> {
  return change(command, command.name() as Action, { ...options, key });
}

function ban(
  _name: string,
  key: string,
  bare: number | undefined,
  options: ChangeOptions,
  command: Command,
): Promise<void> {
  if (bare !== undefined && options.for !== undefined) throw new CliError('give the duration once.', EXIT.usage);
  return change(command, 'ban', { ...options, key, for: bare ?? options.for ?? DEFAULT_BAN_MS });
}

/** The commands that look at and change running limiters, through Redis. */
export function addOperateCommands(program: Command): void {
  const forOption = (byDefault: string): Option =>
    valueOption('--for <duration>', typedDuration, `how long: seconds, or text such as 15m (default: ${byDefault})`);
  const onLimiter = (name: string, description: string): Command =>
    program.command(name).description(description).argument('<limiter>', LIMITER_HELP);
  const changing = (name: string, description: string): Command =>
    onLimiter(name, description)
      .option('--rule <rule>', 'one rule rather than all')
      .option('--force', 'ask no question, and go on though only a key in other letter case has usage');
  const onClient = (name: string, description: string): Command =>
    changing(name, description).argument('<key>', KEY_HELP);
  const onOverride = (name: string, description: string, action: Action): Command =>
    changing(name, description)
      .option('--key <key>', `one client rather than everyone: ${KEY_HELP}`)
      .action((_name, options, command) => change(command, action, options));

  program.command('list').description('show the named limiters, with their rules and overrides').action(list);
  program
    .command('top')
    .description('show the clients that have used most, and those refused most')
    .argument('[limiter]', `${LIMITER_HELP} (default: all)`)
    .addOption(valueOption('-n, --count <count>', is.between(1, 10_000), 'how many clients to show').default(10))
    .action(top);
  onLimiter('inspect', 'show what a client has left and what refuses it, and spend nothing')
    .argument('<key>', KEY_HELP)
    .option('--plan <plan>', "a plan (default: the client's own, as the app last saw it)")
    .option('--method <method>', 'an HTTP method (default: all)')
    .action(inspect);
  onLimiter('usage', "write every client's usage and overage, as CSV or with --json")
    .option('--rule <rule>', 'one rule rather than all')
    .option('--ended', 'the calendar periods that are over and kept, rather than those that are running')
    .action(usage);
  onLimiter('bans', 'show the bans and lockouts in force').action(bans);
  onLimiter('changes', 'show who changed what, from the dashboard or this command').action(changes);
  onClient('reset', "clear a client's usage, bans and lockouts, but a soft rule only if it is named").action(
    changeClient,
  );
  onClient('ban', 'refuse a client for a time')
    .argument('[duration]', 'the same as --for', (text) => validateArgument(typedDuration, text, '--for'))
    .addOption(forOption('1h'))
    .action(ban);
  onClient('unban', "lift a ban or lockout, and forget the client's earlier offences").action(changeClient);
  onLimiter('forget', 'erase all that is stored about a client, with its kept usage')
    .argument('<key>', KEY_HELP)
    .option('--force', 'ask no question')
    .action(forget);
  onOverride('set', 'change a limit in every process, keeping usage so far', 'override')
    .addOption(valueOption('--limit <limit>', typedCount, 'the limit to use instead').makeOptionMandatory())
    .addOption(forOption('until it is unset'));
  onOverride('unset', 'remove the override that was set with the same --key and --rule', 'clear-override');
}
