import { type BoundedMap, boundedMap, detach } from '../base';
import type { Forgotten } from './forgotten';

const MOST_CLIENTS = 50_000;
/** Past this the oldest go. By default, a login name has counts from fewer addresses than this at a time. */
export const MOST_NOTES_ON_A_CLIENT = 300;

interface Entry {
  version: string;
  /** Half-way to their expiry, the notes are written again. */
  renewAt: number;
  notes: Record<string, string>;
}

/** The latest notes on each recent client, in this process. */
export class Notes {
  /** Made at the first note, since a plain limiter writes none and need not load the library at start-up. */
  private byClient: BoundedMap<string, Entry> | undefined = undefined;

  constructor(private readonly maxKeys: number) {}

  /** True if the notes are new, or due to be written again. */
  add(client: string, version: string, keptMs: number, write: () => Record<string, string>): boolean {
    this.byClient ??= boundedMap(Math.min(this.maxKeys, MOST_CLIENTS));
    const known = this.byClient.get(client);
    const now = Date.now();
    if (known?.version === version && now < known.renewAt) return false;
    const added = write();
    const older = Object.entries(known?.notes ?? {}).filter(([field]) => !(field in added));
    const notes = { ...Object.fromEntries(older.slice(-MOST_NOTES_ON_A_CLIENT)), ...added };
    this.byClient.set(detach(client), { version, renewAt: now + keptMs / 2, notes });
    return true;
  }

  /** Makes a client's notes due to be written again. */
  expire(client: string): void {
    const known = this.byClient?.peek(client);
    if (known) known.renewAt = 0;
  }

  forget(client: Forgotten): void {
    for (const [name, entry] of [...(this.byClient?.entries() ?? [])]) {
      const others = Object.entries(entry.notes).filter(([field, value]) => !client.isInNote(name, field, value));
      if (client.ownsNotes(name)) this.byClient?.delete(name);
      // The version may name the client too.
      else if (others.length < Object.keys(entry.notes).length)
        Object.assign(entry, { version: '', notes: Object.fromEntries(others) });
    }
  }

  on(client: string): Record<string, string> {
    return this.byClient?.get(client)?.notes ?? {};
  }
}
