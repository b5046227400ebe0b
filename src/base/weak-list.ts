/** A list of listeners that does not keep them alive, so that a limiter which is never closed can still be freed. */
export class WeakList<T extends object> {
  private readonly refs = new Set<WeakRef<T>>();
  private readonly freed = new FinalizationRegistry<WeakRef<T>>((ref) => this.refs.delete(ref));

  /** Returns a function that removes the item. */
  add(item: T): () => void {
    const ref = new WeakRef(item);
    this.refs.add(ref);
    this.freed.register(item, ref);
    // It mentions `item`, so whoever keeps this function keeps the item alive.
    return () => void (item && this.refs.delete(ref));
  }

  items(): T[] {
    return [...this.refs].flatMap((ref) => ref.deref() ?? []);
  }
}
