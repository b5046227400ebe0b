import { MAX_COUNT } from '../../config';
import type { Timeline } from './traffic';
import type { Trial } from './trial';

/** Shares are in millionths, so that no count of clients depends on float rounding. */
export const WHOLE_SHARE = 1_000_000;

/** The lowest limit that refuses a client nothing. No higher one does either, so it can be found by halving. */
function limitNeeded(trial: Trial, timeline: Timeline): number {
  const suffices = (limit: number): boolean => limit >= MAX_COUNT || trial.refusals(timeline, limit, 1) === 0;
  let enough = 1;
  while (!suffices(enough)) enough *= 2;
  let tooLow = Math.floor(enough / 2);
  while (enough - tooLow > 1) {
    const middle = Math.floor((tooLow + enough) / 2);
    if (suffices(middle)) enough = middle;
    else tooLow = middle;
  }
  return enough;
}

function lowestCovering(clientsByNeed: Map<number, number>, wanted: number): number {
  let covered = 0;
  for (const [limit, clients] of [...clientsByNeed].sort(([one], [other]) => one - other)) {
    covered += clients;
    if (covered >= wanted) return limit;
  }
  return MAX_COUNT;
}

/** For each trial, the lowest limit that refuses nothing to at least `share` of the clients. */
export function suggestLimits(timelines: Iterable<Timeline>, trials: Trial[], share: number): number[] {
  const needs = trials.map(() => new Map<number, number>());
  let clients = 0;
  for (const timeline of timelines) {
    clients++;
    for (let i = 0; i < trials.length; i++) {
      const limit = limitNeeded(trials[i], timeline);
      needs[i].set(limit, (needs[i].get(limit) ?? 0) + 1);
    }
  }
  return needs.map((clientsByNeed) => lowestCovering(clientsByNeed, Math.ceil((clients * share) / WHOLE_SHARE)));
}
