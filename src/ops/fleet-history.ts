import type { SharedHistory } from '../store';
import {
  CLIENTS_AT_ONCE,
  CLIENTS_KEPT_MS,
  type History,
  type Ledger,
  LISTS,
  type List,
  MINUTE_MS,
  MOST_LISTED,
  noCounts,
  periodsBetween,
  RANKINGS,
  type Ranking,
  startOf,
  TRAFFIC_KEPT_MS,
} from './ledger';
import { OUTCOMES } from './outcomes';
import { QUOTAS_KEPT_MS } from './quotas';
import { REFUSALS_KEPT_MS } from './refusals';
import type { ClientCount, TrafficPoint } from './reports';
import { TRACKED_CLIENTS } from './tally';

// The kinds and fields here are part of the stored format: see docs/format.md before changing them.

const PAGE_MS = 5 * MINUTE_MS;
const KINDS: Record<Ranking, string> = { heaviest: 'heaviest', mostRefused: 'refused' };
const LISTS_KEPT_MS: Record<List, number> = {
  refusals: REFUSALS_KEPT_MS,
  quotas: QUOTAS_KEPT_MS,
  changes: 90 * 86_400_000,
};
/** A list is not divided into periods. */
const ALL_TIME = 0;

/** The history of every process that records a limiter. */
export class FleetHistory implements History {
  constructor(private readonly shared: SharedHistory) {}

  add({ steps, minutes, lists }: Ledger): Promise<unknown> {
    const writes: Promise<unknown>[] = [];
    for (const step of steps.values()) {
      const counts = OUTCOMES.filter((outcome) => step[outcome] > 0).map((outcome): [string, number] => [
        `${step.at / 1000}:${outcome}`,
        step[outcome],
      ]);
      writes.push(this.shared.addCounts('traffic', startOf(step.at, PAGE_MS), counts, TRAFFIC_KEPT_MS + 2 * PAGE_MS));
    }
    for (const [minute, tallies] of minutes) {
      for (const ranking of RANKINGS) {
        const scores = tallies[ranking].top(CLIENTS_AT_ONCE).map(({ key, count }): [string, number] => [key, count]);
        if (scores.length > 0)
          writes.push(
            this.shared.addScores(KINDS[ranking], minute, scores, CLIENTS_KEPT_MS + 2 * MINUTE_MS, TRACKED_CLIENTS),
          );
      }
    }
    for (const list of LISTS) {
      const entries = lists[list].top(CLIENTS_AT_ONCE);
      if (entries.length > 0)
        writes.push(this.shared.setScores(list, ALL_TIME, entries, LISTS_KEPT_MS[list], MOST_LISTED));
    }
    return Promise.all(writes);
  }

  async traffic(from: number, now: number): Promise<TrafficPoint[]> {
    const pages = periodsBetween(from, now, PAGE_MS).map((page) => this.shared.counts('traffic', page));
    return (await Promise.all(pages)).flat().map(([field, count]) => {
      const [second, outcome] = field.split(':');
      return { at: Number(second) * 1000, ...noCounts(), [outcome]: count };
    });
  }

  list(list: List, most: number): Promise<[string, number][]> {
    return this.shared.topScores(list, ALL_TIME, most);
  }

  async clients(ranking: Ranking, minute: number): Promise<ClientCount[]> {
    return (await this.shared.topScores(KINDS[ranking], minute, CLIENTS_AT_ONCE)).map(([key, count]) => ({
      key,
      count,
    }));
  }
}
