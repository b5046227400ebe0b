import { detach } from '../base';
import type { ClientCount } from './reports';

export const TRACKED_CLIENTS = 1000;

export function highest(counts: ClientCount[], most: number): ClientCount[] {
  return counts.sort((a, b) => b.count - a.count || (a.key < b.key ? -1 : 1)).slice(0, most);
}

/**
 * Finds the frequent keys of a stream in bounded memory, after Misra and Gries. A key that makes up more than 1 in 500
 * of the stream is sure to be there, however many others come.
 */
export class Tally {
  private readonly entries = new Map<string, { count: number; weight: number }>();

  add(key: string, count = 1): void {
    const entry = this.entries.get(key);
    if (entry) {
      entry.count += count;
      entry.weight += count;
      return;
    }
    if (this.entries.size >= TRACKED_CLIENTS) this.dropLighterHalf();
    this.entries.set(detach(key), { count, weight: count });
  }

  top(most: number): ClientCount[] {
    const counts = Array.from(this.entries, ([key, { count }]) => ({ key, count }));
    return highest(counts, most);
  }

  /** The others lose as much weight, so that those who have gone quiet give way to newcomers. */
  private dropLighterHalf(): void {
    const median = Float64Array.from(this.entries.values(), ({ weight }) => weight).sort()[TRACKED_CLIENTS / 2];
    for (const [key, entry] of this.entries) {
      entry.weight -= median;
      if (entry.weight <= 0) this.entries.delete(key);
    }
  }
}

/** Keeps the texts with the highest scores, in bounded memory. */
export class Scores {
  private entries = new Map<string, number>();
  /** Only a score above this can be among the highest. */
  floor = -Infinity;

  constructor(private readonly most: number) {}

  set(text: string, score: number): void {
    if (score <= this.floor || this.entries.set(text, score).size < 2 * this.most) return;
    const kept = this.top();
    this.entries = new Map(kept.toReversed());
    this.floor = kept[kept.length - 1][1];
  }

  /** Among equals, the newest first. */
  top(most = this.most): [text: string, score: number][] {
    return [...this.entries]
      .reverse()
      .sort((a, b) => b[1] - a[1])
      .slice(0, most);
  }
}
