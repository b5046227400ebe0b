import { PathSketch } from './path-sketch';

const MINUTE_MS = 60_000;

/** What became of a request. `'unanswered'` says nothing of the client: it was refused, or the server failed. */
export type ResponseKind = 'ok' | 'error' | 'unanswered';

/** What one client has done since `since`, in fixed space. */
export class Activity {
  /** The most requests in one minute. */
  peakRate = 0;
  answered = 0;
  errors = 0;
  readonly paths = new PathSketch();
  private minuteStart: number;
  private inMinute = 0;

  constructor(readonly since: number) {
    this.minuteStart = since;
  }

  add(now: number, path: string, response: ResponseKind): void {
    // A clock that steps back must not make many minutes into one.
    if (now < this.minuteStart || now - this.minuteStart >= MINUTE_MS) {
      this.minuteStart = now;
      this.inMinute = 0;
    }
    this.peakRate = Math.max(this.peakRate, ++this.inMinute);
    this.paths.add(path);
    if (response !== 'unanswered') this.answered++;
    if (response === 'error') this.errors++;
  }
}
