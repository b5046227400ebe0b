import { show } from '../base/errors';
import { type Logger, warn } from '../base/logger';

export interface HealthWatcher {
  logger: Logger;
  /** The first part of the store has failed. */
  onDown(error: Error): void;
  /** A part is back. `whole` says whether it was the last. */
  onUp(whole: boolean): void;
}

/** Tracks which parts of a shared store are down, and tells of an outage once, however many parts and limiters it has. */
export class Health {
  private partsDown = 0;
  private readonly watchers = new Set<HealthWatcher>();

  constructor(private readonly storeName: string) {}

  get isWhole(): boolean {
    return this.partsDown === 0;
  }

  /** Returns the way to stop watching. */
  watch(watcher: HealthWatcher): () => void {
    this.watchers.add(watcher);
    return () => this.watchers.delete(watcher);
  }

  partDown(error: Error): void {
    if (this.partsDown++ > 0) return;
    this.log(`${this.storeName} is unavailable (${show(error.message)}). Until it is back, onStoreError decides.`);
    for (const watcher of this.watchers) watcher.onDown(error);
  }

  partUp(): void {
    if (--this.partsDown === 0) this.log(`${this.storeName} is back, and counts are shared again.`);
    for (const watcher of this.watchers) watcher.onUp(this.isWhole);
  }

  private log(message: string): void {
    for (const logger of new Set(Array.from(this.watchers, (watcher) => watcher.logger))) warn(logger, message);
  }
}
