import { boundedMap } from '../base';
import type { Operation } from '../config';

const MOST_REMEMBERED = 20_000;

/** The latest resets made here. A refund of what one has already forgiven would come out of newer requests' usage. */
export class Resets {
  /** How many there have been. Time would not do, since a reset and a request can share a millisecond. */
  count = 0;
  private ofAll = 0;
  private readonly latest = boundedMap<string, number>(MOST_REMEMBERED);

  note({ checks, clients }: Operation): void {
    this.count++;
    for (const [index, { counter }] of checks.entries()) this.latest.set(counter + clients[index], this.count);
  }

  noteAll(): void {
    this.ofAll = ++this.count;
  }

  /** Whether a client's counter has been reset since `count` stood at `seen`. */
  since(seen: number, counter: string, client: string): boolean {
    return seen !== this.count && Math.max(this.ofAll, this.latest.peek(counter + client) ?? 0) > seen;
  }
}
