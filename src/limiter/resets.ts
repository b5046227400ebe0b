import type { Operation } from '../stores/contract';

const MOST_REMEMBERED = 10_000;

/** The latest resets made here. A refund of what one has already forgiven would come out of newer requests' usage. */
export class Resets {
  /** How many there have been. Time would not do, since a reset and a request can share a millisecond. */
  count = 0;
  private ofAll = 0;
  private latest = new Map<string, number>();
  /** The generation before `latest`, so that the oldest are forgotten at no cost. */
  private earlier = new Map<string, number>();

  note({ checks, clients }: Pick<Operation, 'checks' | 'clients'>): void {
    this.count++;
    if (this.latest.size >= MOST_REMEMBERED) [this.earlier, this.latest] = [this.latest, new Map()];
    for (const [index, { counter }] of checks.entries()) this.latest.set(counter + clients[index], this.count);
  }

  noteAll(): void {
    this.ofAll = ++this.count;
  }

  /** Whether a client's counter has been reset since `count` stood at `seen`. */
  since(seen: number, counter: string, client: string): boolean {
    if (seen === this.count) return false;
    const id = counter + client;
    return Math.max(this.ofAll, this.latest.get(id) ?? this.earlier.get(id) ?? 0) > seen;
  }
}
