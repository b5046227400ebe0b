export const PRIORITIES = ['low', 'normal', 'critical'] as const;

/** Under overload `'low'` is refused first, then `'normal'`. `'critical'` never is. */
export type Priority = (typeof PRIORITIES)[number];

// Strain is the time that the loop has spent late. These are in multiples of the target delay.
const MOST_STRAIN_FROM_ONE_STALL = 4;
const OVERLOAD_STRAIN = 8;
const SEVERE_STRAIN = 10;
const MOST_STRAIN = 16;

/** 1 ms on time cancels 2 ms of strain, so strain grows only while the loop is late over two thirds of the time. */
const RELIEF = 2;
/** Pressure stays at 1 for `HOLD_MS` after an overload, and then falls to 0 over `EASE_MS`. */
const HOLD_MS = 1000;
const EASE_MS = 3000;
/** While the pressure falls, each millisecond spent late makes it last this many longer. */
const PUSH_BACK = 5;

/** Turns readings of delay into a pressure that rises at once under sustained overload, and falls slowly. */
export class Pressure {
  private strainMs = 0;
  /** How much longer the pressure will last, if the loop stays on time. */
  private remainingMs = 0;

  constructor(
    private readonly targetMs: number,
    private observedAt: number,
  ) {}

  /** From 0, at ease, to 1. */
  get level(): number {
    return Math.min(1, this.remainingMs / EASE_MS);
  }

  /** Accounts for the time up to `at`, in which the longest wait was `delayMs`. */
  observe(at: number, delayMs: number): void {
    const elapsedMs = at - this.observedAt;
    if (elapsedMs <= 0) return;
    this.observedAt = at;
    const lateMs = delayMs > this.targetMs ? Math.min(delayMs, elapsedMs) : 0;
    const addedMs = Math.min(lateMs, MOST_STRAIN_FROM_ONE_STALL * this.targetMs);
    const relievedMs = Math.max(0, this.strainMs - RELIEF * (elapsedMs - lateMs));
    this.strainMs = Math.min(relievedMs + addedMs, MOST_STRAIN * this.targetMs);

    this.remainingMs = Math.max(0, this.remainingMs - elapsedMs);
    if (lateMs > 0) this.remainingMs = Math.min(this.raised(addedMs), HOLD_MS + EASE_MS);
  }

  /** Whether to refuse a request that has waited `delayMs` for the loop. */
  refuses(priority: Priority, delayMs: number): boolean {
    if (priority === 'critical' || this.remainingMs === 0) return false;
    // The head of each backlog is served and its tail refused, so the process stays busy and the queue short.
    if (priority === 'normal') return this.isPast(SEVERE_STRAIN) && delayMs > this.targetMs;
    // As the pressure falls a low request may wait longer, so a trickle is served at once and a flood by degrees.
    return delayMs >= this.targetMs * Math.min(1, 2 * (1 - this.level));
  }

  private raised(lateMs: number): number {
    if (this.remainingMs === 0) return this.isPast(OVERLOAD_STRAIN) ? HOLD_MS + EASE_MS : 0;
    // Easing has let in too much. Going straight back to full pressure would swing between all and nothing.
    const pushedMs = this.remainingMs + (this.isPast(MOST_STRAIN_FROM_ONE_STALL) ? PUSH_BACK * lateMs : 0);
    return this.isPast(SEVERE_STRAIN) ? Math.max(pushedMs, EASE_MS) : pushedMs;
  }

  private isPast(strain: number): boolean {
    return this.strainMs > strain * this.targetMs;
  }
}
