import type { AlgorithmName } from 'express-weir';
import { type Abuser, makeAbusers } from './abusers';
import { type Hit, inTimeOrder, readHalves } from './log';
import { type Replay, replayLearned, replayStatic, type StaticLimit } from './replay';

const ALGORITHMS: AlgorithmName[] = ['fixed-window', 'sliding-window', 'sliding-log', 'token-bucket'];
const WINDOWS = ['1s', '10s', '1m', '2h', '3h', '4h', '6h', '12h', '1d'];

export interface Score {
  /** The abusers that had a request refused. */
  caught: Abuser[];
  /** How many of the log's own clients had a refusal or a verdict. */
  touched: number;
  abusiveRefused: number;
  ownRefused: number;
}

export interface Comparison {
  abusers: Abuser[];
  own: Hit[];
  learned: Score;
  best: Score & { rule: StaticLimit };
}

function score({ refused, marked }: Replay, abusers: Abuser[]): Score {
  const abusive = new Set(abusers.map(({ address }) => address));
  const abusiveRefusals = refused.filter(({ address }) => abusive.has(address));
  const caught = new Set(abusiveRefusals.map(({ address }) => address));
  return {
    caught: abusers.filter(({ address }) => caught.has(address)),
    touched: [...marked].filter((address) => !abusive.has(address)).length,
    abusiveRefused: abusiveRefusals.length,
    ownRefused: refused.length - abusiveRefusals.length,
  };
}

function hitsOf(abusers: Abuser[]): Hit[] {
  return inTimeOrder(abusers.flatMap(({ hits }) => hits));
}

/** For each algorithm and window, finds the lowest limit that touches at most so many of `own`'s clients. */
function staticSearch(own: Hit[]): (mostTouched: number) => Promise<StaticLimit[]> {
  const tried = new Map<string, number>();
  const touchedBy = async (rule: StaticLimit): Promise<number> => {
    const name = JSON.stringify(rule);
    if (!tried.has(name)) tried.set(name, (await replayStatic(own, rule)).marked.size);
    return tried.get(name) as number;
  };
  return async (mostTouched) => {
    const rules: StaticLimit[] = [];
    for (const algorithm of ALGORITHMS) {
      for (const window of WINDOWS) {
        let [low, high] = [1, 512];
        while (low < high) {
          const limit = (low + high) >> 1;
          if ((await touchedBy({ algorithm, window, limit })) <= mostTouched) high = limit;
          else low = limit + 1;
        }
        rules.push({ algorithm, window, limit: low });
      }
    }
    return rules;
  };
}

/**
 * Scores one half of the log for each seed. The model comes to the second half having run through the first, abusers
 * and all. The static limit is picked with hindsight, for each seed, on the very traffic that it is scored on.
 */
export async function compare(half: 1 | 2, seeds: number[]): Promise<Comparison[]> {
  const { first, second } = readHalves();
  const own = half === 1 ? first : second;
  const lowestLimits = staticSearch(own);
  const comparisons: Comparison[] = [];
  for (const seed of seeds) {
    const abusers = makeAbusers(own, half, seed);
    const abusive = hitsOf(abusers);
    const earlier = half === 1 ? [] : [...first, ...hitsOf(makeAbusers(first, 1, seed))];
    const hits = inTimeOrder([...earlier, ...own, ...abusive]);
    const learned = score(await replayLearned(hits, own[0].at - (own[0].at % 60_000)), abusers);

    const rivals: (Score & { rule: StaticLimit })[] = [];
    for (const rule of await lowestLimits(learned.touched))
      rivals.push({ rule, ...score(await replayStatic(abusive, rule), abusers) });
    const [{ rule }] = rivals.sort((a, b) => b.caught.length - a.caught.length || b.abusiveRefused - a.abusiveRefused);
    const best = { rule, ...score(await replayStatic(inTimeOrder([...own, ...abusive]), rule), abusers) };
    comparisons.push({ abusers, own, learned, best });
  }
  return comparisons;
}
