import type { AlgorithmName } from '../../algorithms';
import type { Timeline } from './traffic';
import type { Trial } from './trial';

export interface Result {
  algorithm: AlgorithmName;
  limit: number;
  refused: number;
  clientsRefused: number;
}

interface AffectedClient {
  client: string;
  requests: number;
  /** In the order of the results. */
  refused: number[];
}

export interface Tally {
  clients: number;
  results: Result[];
  /** By their refusals under all the algorithms together. */
  mostAffected: AffectedClient[];
}

function total(counts: number[]): number {
  return counts.reduce((sum, count) => sum + count, 0);
}

function keepIfAmongWorst(worst: AffectedClient[], candidate: AffectedClient, most: number): void {
  const refused = total(candidate.refused);
  if (refused === 0) return;
  worst.splice(worst.findLastIndex((other) => total(other.refused) >= refused) + 1, 0, candidate);
  if (worst.length > most) worst.pop();
}

/** What `limits[i]` refuses under `trials[i]`, with the `top` clients that fare worst. */
export function tally(timelines: Iterable<Timeline>, trials: Trial[], limits: number[], top: number): Tally {
  const results = trials.map(({ algorithm }, i) => ({ algorithm, limit: limits[i], refused: 0, clientsRefused: 0 }));
  const mostAffected: AffectedClient[] = [];
  let clients = 0;
  for (const timeline of timelines) {
    clients++;
    const refused = trials.map((trial, i) => trial.refusals(timeline, limits[i]));
    for (let i = 0; i < results.length; i++) {
      results[i].refused += refused[i];
      if (refused[i] > 0) results[i].clientsRefused++;
    }
    keepIfAmongWorst(mostAffected, { client: timeline.client, requests: timeline.requests, refused }, top);
  }
  return { clients, results, mostAffected };
}
