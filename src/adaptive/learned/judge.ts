import type { Activity } from './activity';
import type { Baseline } from './baseline';

/** Why a client stands out. */
export interface Finding {
  /** What stood out most: requests in a minute, the share of errors, or the number of different paths. */
  readonly signal: 'rate' | 'errors' | 'paths';
  /** The client's figure for that signal. A share is from 0 to 1. */
  readonly observed: number;
  /** The figure that was learned for other clients. */
  readonly usual: number;
  /** The same as a sentence. */
  readonly reason: string;
}

// Chosen on the first half of the log that bench/learned.ts replays.
const RATE_TOLERANCE = 10;
const PATHS_TOLERANCE = 6;
const ERROR_TOLERANCE = 2;
const ERROR_ALLOWANCE = 0.15;
const FEWEST_ERRORS = 8;
const STANDARD_ERRORS = 2;

/** The low end of Wilson's interval, so that a few unlucky requests prove little. */
function leastLikelyShare(hits: number, trials: number): number {
  const z = STANDARD_ERRORS;
  return (hits + (z * z) / 2 - z * Math.sqrt((hits * (trials - hits)) / trials + (z * z) / 4)) / (trials + z * z);
}

function percent(share: number): string {
  return `${Math.round(100 * share)}%`;
}

/** Scores a client on each signal, as a multiple of what is tolerated, and explains the highest if it is over 1. */
export function judge({ peakRate, paths, errors, answered }: Activity, baseline: Baseline): Finding | undefined {
  const rateScore = peakRate / (RATE_TOLERANCE * baseline.rate);
  const pathsScore = paths.size / (PATHS_TOLERANCE * baseline.paths);
  const errorScore =
    errors < FEWEST_ERRORS
      ? 0
      : leastLikelyShare(errors, answered) / (ERROR_TOLERANCE * baseline.errors + ERROR_ALLOWANCE);
  const score = Math.max(rateScore, pathsScore, errorScore);
  if (score <= 1) return undefined;
  if (score === errorScore) {
    const reason = `${errors} of ${answered} requests were errors, against a usual ${percent(baseline.errors)}`;
    return { signal: 'errors', observed: errors / answered, usual: baseline.errors, reason };
  }
  const [signal, observed, unit] =
    score === rateScore
      ? (['rate', peakRate, 'requests in a minute'] as const)
      : (['paths', paths.size, 'different paths'] as const);
  const usual = baseline[signal];
  return { signal, observed, usual, reason: `${observed} ${unit}, against a usual ${Math.round(usual)} or fewer` };
}
