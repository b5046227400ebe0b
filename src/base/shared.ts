export interface Share<T> {
  value: T;
  /** Gives up this share, once. True if it was the last. */
  release(): boolean;
}

/** Values that last for as long as someone holds a share: a connection, or the counts of a name. */
export class Shared<Key, T> {
  private readonly entries = new Map<Key, { value: T; holders: number }>();

  take(key: Key, create: () => T): Share<T> {
    const entry = this.entries.get(key) ?? { value: create(), holders: 0 };
    this.entries.set(key, entry);
    entry.holders++;
    let held = true;
    return {
      value: entry.value,
      release: () => {
        if (!held) return false;
        held = false;
        return --entry.holders === 0 && this.entries.delete(key);
      },
    };
  }
}
