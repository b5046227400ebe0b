/** Turns this quick are not held up by handlers, so refusing requests would not shorten the queue. */
const QUICK_TURN_MS = 1;
/** More than Node's default queue of connections holds. Past it, they come as fast as they are refused. */
const MOST_TURNS = 512;

/**
 * Times a run of requests that are served back to back, which a timer cannot see. One turn of the loop serves every
 * request that is ready. And a turn accepts only one connection, so a queue of those lasts over many short turns.
 */
export class Backlog {
  private startedAt: number | undefined;
  private turns = 0;
  private hasAccepted = false;

  constructor(
    private readonly now: () => number,
    private readonly afterTurn: (callback: () => void) => void,
  ) {}

  /** How long the present run has lasted. 0 if there is none. */
  ageAt(at: number): number {
    return at - (this.startedAt ?? at);
  }

  noteRequest(at: number): void {
    if (this.startedAt !== undefined) return;
    this.startedAt = at;
    this.turns = 0;
    this.afterTurn(this.endTurn);
  }

  noteConnection(): void {
    this.noteRequest(this.now());
    this.hasAccepted = true;
  }

  private readonly endTurn = (): void => {
    this.turns++;
    const mayHaveMore = this.hasAccepted;
    this.hasAccepted = false;
    if (mayHaveMore && this.turns < MOST_TURNS && this.ageAt(this.now()) > this.turns * QUICK_TURN_MS)
      this.afterTurn(this.endTurn);
    else this.startedAt = undefined;
  };
}
