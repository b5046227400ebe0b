import type { Activity } from './activity';

/** What this API's clients usually do. */
export interface Baseline {
  /** Nine clients in ten make no more requests than this in their busiest minute. */
  rate: number;
  /** Nine clients in ten ask for no more different paths than this. */
  paths: number;
  /** The average client's share of errors. */
  errors: number;
}

const USUAL_QUANTILE = 0.9;
const LEAST_ERROR_SHARE = 0.01;
/** However many clients a burst has, and whatever they do, it moves the baseline by this factor at most in an hour. */
const LARGEST_STEP = 1.1;

function usualOf(values: number[]): number {
  return Float64Array.from(values).sort()[Math.floor(USUAL_QUANTILE * (values.length - 1))];
}

/** Each client counts once, however many requests it made. */
export function baselineOf(clients: Activity[]): Baseline {
  const answered = clients.filter((client) => client.answered > 0);
  const errorShares = answered.reduce((sum, client) => sum + client.errors / client.answered, 0);
  return {
    rate: usualOf(clients.map((client) => client.peakRate)),
    paths: usualOf(clients.map((client) => client.paths.size)),
    errors: Math.max(LEAST_ERROR_SHARE, errorShares / Math.max(1, answered.length)),
  };
}

export function stepTowards(from: Baseline, to: Baseline): Baseline {
  const step = (signal: keyof Baseline): number =>
    Math.min(from[signal] * LARGEST_STEP, Math.max(from[signal] / LARGEST_STEP, to[signal]));
  return { rate: step('rate'), paths: step('paths'), errors: step('errors') };
}
