import type { Check, State } from '../../algorithms/types';
import { detach } from '../../base/text';
import { NO_ENTRIES } from '../operations';
import { PAGE_BITS, PAGE_SIZE, Page } from './page';

const ROW_MASK = PAGE_SIZE - 1;
/** A Map of a million keys stops the process for tens of milliseconds when it resizes. Many small ones do not. */
const INDEXES = 32;
const EVICTION_SAMPLE = 32;
const LIVES_OF_THE_REFUSED = 255;

function indexNumber(client: string): number {
  const { length } = client;
  return (
    (client.charCodeAt(length - 1) + 10 * client.charCodeAt(length - 2) + client.charCodeAt(length >> 1)) &
    (INDEXES - 1)
  );
}

/** The states of one counter, by client. A slot is a page's number and a row in it. */
export class Table {
  size = 0;
  private readonly indexes: (Map<string, number> | undefined)[] = new Array(INDEXES).fill(undefined);
  private readonly pages: (Page | undefined)[] = [];
  /** No page before this one has a vacant row. */
  private firstRoomy = 0;
  private earliestExpiry = Infinity;
  private hand = 0;

  constructor(private readonly maxKeys: number) {}

  find(client: string): number | undefined {
    return this.indexes[indexNumber(client)]?.get(client);
  }

  load(slot: number | undefined, state: State, check: Check): void {
    state.changed = false;
    if (slot !== undefined) {
      this.pageOf(slot).read(slot & ROW_MASK, state);
      return;
    }
    state.at = state.used = state.extra = state.bannedUntil = state.size = 0;
    state.entries = check.algorithm.keepsLog ? [] : NO_ENTRIES;
  }

  /** Stores `state` in the slot that `find` gave, or forgets the client if nothing in it counts any more. */
  save(found: number | undefined, client: string, state: State, check: Check, now: number): void {
    const expiry = Math.max(check.algorithm.clearAt(state, check), state.bannedUntil);
    if (expiry <= now) {
      if (found !== undefined) this.remove(found);
      return;
    }
    const slot = found ?? this.insert(client, now);
    const page = this.pageOf(slot);
    page.write(slot & ROW_MASK, state, expiry);
    if (state.waitMs > 0 || state.bannedUntil > now) this.protect(slot);
    else if (found !== undefined) page.lives[slot & ROW_MASK] = 1;
    if (expiry < this.earliestExpiry) this.earliestExpiry = expiry;
  }

  /** Makes a refused client the last to be evicted, so that a flood of new keys does not set it free. */
  protect(slot: number): void {
    this.pageOf(slot).lives[slot & ROW_MASK] = LIVES_OF_THE_REFUSED;
  }

  /** Forgets expired clients, and stops once `enough` have gone. Returns how many did. */
  expire(now: number, enough: number): number {
    if (now < this.earliestExpiry) return 0;
    const sizeBefore = this.size;
    let earliest = Infinity;
    for (let number = 0; number < this.pages.length; number++) {
      const page = this.pages[number];
      if (page === undefined) continue;
      if (page.earliestExpiry <= now) {
        if (sizeBefore - this.size >= enough) return sizeBefore - this.size;
        this.expirePage(page, number, now);
      }
      earliest = Math.min(earliest, page.earliestExpiry);
    }
    this.earliestExpiry = earliest;
    return sizeBefore - this.size;
  }

  private expirePage(page: Page, number: number, now: number): void {
    page.earliestExpiry = Infinity;
    for (let row = 0; row < PAGE_SIZE; row++) {
      if (page.clients[row] === undefined) continue;
      const expiry = page.expiry(row);
      if (expiry <= now) this.remove((number << PAGE_BITS) | row);
      else page.earliestExpiry = Math.min(page.earliestExpiry, expiry);
    }
    if (page.count === 0) this.pages[number] = undefined;
  }

  private insert(given: string, now: number): number {
    if (this.size >= this.maxKeys) {
      if (this.expire(now, 1) === 0) this.evict();
    } else if ((this.size & ROW_MASK) === 0) {
      // Before growing by a page, since a loop that never yields gives the sweeper no turn.
      this.expire(now, 1);
    }
    while (this.pages[this.firstRoomy]?.count === PAGE_SIZE) this.firstRoomy++;
    this.pages[this.firstRoomy] ??= new Page();

    const client = detach(given);
    const slot = (this.firstRoomy << PAGE_BITS) | (this.pages[this.firstRoomy] as Page).occupy(client);
    const number = indexNumber(client);
    this.indexes[number] ??= new Map();
    this.indexes[number].set(client, slot);
    this.size++;
    return slot;
  }

  /** A hand goes round the slots, taking a life from each, and evicts the weakest of the few that it passes. */
  private evict(): void {
    let weakest = 0;
    let fewestLives = Infinity;
    for (let seen = 0; seen < EVICTION_SAMPLE && fewestLives > 0; ) {
      const slot = this.hand;
      this.hand = (slot + 1) % (this.pages.length << PAGE_BITS);
      const page = this.pages[slot >> PAGE_BITS];
      if (page?.clients[slot & ROW_MASK] === undefined) continue;
      const lives = page.lives[slot & ROW_MASK];
      if (lives > 0) page.lives[slot & ROW_MASK]--;
      if (lives < fewestLives) {
        weakest = slot;
        fewestLives = lives;
      }
      seen++;
    }
    this.remove(weakest);
  }

  private remove(slot: number): void {
    const page = this.pageOf(slot);
    const client = page.clients[slot & ROW_MASK] as string;
    this.indexes[indexNumber(client)]?.delete(client);
    page.vacate(slot & ROW_MASK);
    this.firstRoomy = Math.min(this.firstRoomy, slot >> PAGE_BITS);
    this.size--;
  }

  private pageOf(slot: number): Page {
    return this.pages[slot >> PAGE_BITS] as Page;
  }
}
