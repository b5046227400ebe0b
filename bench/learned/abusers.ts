// Synthetic abusers. They act only in the minutes in which the log has traffic, on whole seconds as it does, and from
// addresses of their own, so that nothing but what they ask for, and how much, tells them from the log's clients.
import type { Hit } from './log';
import { seededRandom } from './random';

export const KINDS = ['scraper', 'guesser', 'scanner'] as const;
export type Kind = (typeof KINDS)[number];

export interface Abuser {
  kind: Kind;
  address: string;
  hits: Hit[];
}

const OF_EACH_KIND = 10;
/** Requests in an active minute, evenly spread on a log scale. Most stay under any limit that spares the log. */
const SLOWEST = 5;
const FASTEST = 120;
/** An abuser is active in one to this many of the log's minutes in a row, which are an hour apart. */
const MOST_MINUTES = 6;

type Random = () => number;
type Script = (step: number) => Pick<Hit, 'path' | 'status'>;

function below(bound: number, random: Random): number {
  return Math.floor(random() * bound);
}

const scripts: Record<Kind, (pages: string[], random: Random) => Script> = {
  // Walks the site's real pages, and meets a dead link as often as the log's clients do.
  scraper: (pages, random) => {
    const first = below(pages.length, random);
    return (step) =>
      random() < 0.02
        ? { path: `/gone/${step}`, status: 404 }
        : { path: pages[(first + step) % pages.length], status: 200 };
  },
  // Half of them load the form before each guess.
  guesser: (_pages, random) => {
    const loadsForm = random() < 0.5;
    return (step) => ({ path: '/login', status: loadsForm && step % 2 === 0 ? 200 : 401 });
  },
  // Up to half of its requests are for real pages.
  scanner: (pages, random) => {
    const realShare = random() / 2;
    return (step) =>
      random() < realShare
        ? { path: pages[below(pages.length, random)], status: 200 }
        : { path: `/probe/${step}`, status: 404 };
  },
};

/** Abusers for the stretch of the log that `own` covers. `half` keeps the two halves' abusers apart. */
export function makeAbusers(own: Hit[], half: 1 | 2, seed: number): Abuser[] {
  const random = seededRandom(`${half}/${seed}`);
  const minutes = [...new Set(own.map(({ at }) => at - (at % 60_000)))];
  const pages = [...new Set(own.filter(({ status }) => status === 200).map(({ path }) => path))];
  return KINDS.flatMap((kind) => Array<Kind>(OF_EACH_KIND).fill(kind)).map((kind, index) => {
    const address = `10.0.${half}.${index}`;
    const perMinute = Math.round(SLOWEST * (FASTEST / SLOWEST) ** random());
    const length = 1 + below(MOST_MINUTES, random);
    const start = below(minutes.length - length + 1, random);
    const script = scripts[kind](pages, random);
    const times = minutes
      .slice(start, start + length)
      .flatMap((minute) => Array.from({ length: perMinute }, () => minute + 1000 * below(60, random)))
      .sort((a, b) => a - b);
    return { kind, address, hits: times.map((at, step) => ({ at, address, ...script(step) })) };
  });
}
