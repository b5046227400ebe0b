import type { PolicyWorker } from './policy-worker';
import { Remote } from './remote';
import { median, printTable, spread } from './report';

const ROUNDS = 5;

type Case = Parameters<PolicyWorker['time']>[0];

/** Each is a feature, the same rules without it, and what the row says. */
const COMPARISONS: [Case, Case, string][] = [
  ['routeCosts', 'oneRule', 'matching among 500 routes'],
  ['routeRules', 'twoRules', '500 routes, each with a rule and its own counts'],
  ['freshRules', 'threeRules', 'a `rules` function that builds three rules'],
  ['contracts', 'threeRules', 'the same, async, with 1,000 different contracts'],
];

async function inOwnProcess<Result>(ask: (worker: Remote<PolicyWorker>) => Promise<Result>): Promise<Result> {
  const worker = new Remote<PolicyWorker>('policy-worker.ts');
  return ask(worker).finally(() => worker.stop());
}

/** What `routes` and a `rules` function add to a request, in memory. */
export async function policy(): Promise<void> {
  const rows: string[][] = [];
  for (const [feature, plain, title] of COMPARISONS) {
    const [without, withIt]: number[][] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      without.push(await inOwnProcess((worker) => worker.call('time', plain)));
      withIt.push(await inOwnProcess((worker) => worker.call('time', feature)));
    }
    const figure = (times: number[]): string => `${median(times).toFixed(2)} ${spread(times)}`;
    rows.push([title, figure(without), figure(withIt), (median(withIt) - median(without)).toFixed(2)]);
  }
  printTable('µs of CPU for a request through the middleware', ['', 'without', 'with', 'added'], rows);

  const marks = [10_000, 100_000, 1_000_000];
  const growth: string[][] = [];
  for (const field of ['limit', 'anchor', 'window', 'name'] as const) {
    const megabytes = await inOwnProcess((worker) => worker.call('grow', field, marks));
    growth.push([`\`${field}\``, ...megabytes.map((size) => size.toFixed(1))]);
  }
  const header = ['each with another', ...marks.map((mark) => mark.toLocaleString('en'))];
  printTable('MB held after this many different results of a `rules` function, with maxKeys: 50,000', header, growth);
}
