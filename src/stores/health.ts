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

  /** Those that watch one server share `ailing`, so that a logger hears of its outage from only one of them. */
  constructor(
    private readonly storeName: string,
    private readonly ailing = new Set<Health>(),
  ) {}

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
    this.ailing.add(this);
    for (const watcher of this.watchers) watcher.onDown(error);
  }

  partUp(): void {
    if (--this.partsDown === 0) {
      this.ailing.delete(this);
      this.log(`${this.storeName} is back, and counts are shared again.`);
    }
    for (const watcher of this.watchers) watcher.onUp(this.isWhole);
  }

  stop(): void {
    this.ailing.delete(this);
  }

  private loggers(): Logger[] {
    return Array.from(this.watchers, (watcher) => watcher.logger);
  }

  private log(message: string): void {
    const inAnOutage = [...this.ailing].flatMap((other) => other.loggers());
    for (const logger of new Set(this.loggers())) if (!inAnOutage.includes(logger)) warn(logger, message);
  }
}
