import { type BoundedMap, boundedMap, detach } from '../../base';
import { Conduct, type Outcome } from './conduct';
import { type Finding, judge } from './judge';
import { type Norm, normOf, stepTowards } from './norm';

/** A verdict on one client. */
export interface Outlier extends Finding {
  /** The client, as in `decision.key`. Credentials and long keys are hashed. */
  readonly key: string;
  /** When the verdict ends, in epoch milliseconds. */
  readonly until: number;
}

const LEARN_EVERY_MS = 3_600_000;
const CONDUCT_MS = 6 * LEARN_EVERY_MS;
const FEWEST_VOTES = 50;
const LOOSER: Norm = { rate: Infinity, paths: Infinity, errors: 1 };

/** Learns the norm from the clients of each hour, and holds verdicts on those who are far from it. */
export class Model {
  private norm: Norm | undefined;
  private readonly clients: BoundedMap<string, Conduct>;
  /** Apart from `clients`, so that a crowd of new keys cannot push a verdict out. */
  private readonly verdicts: BoundedMap<string, Outlier>;
  private lessonStart: number | undefined;
  private readonly active = new Map<string, Conduct>();
  private votes: Conduct[] = [];
  private dissenters = 0;

  constructor(
    private readonly verdictMs: number,
    private readonly maxKeys: number,
  ) {
    this.clients = boundedMap(maxKeys);
    this.verdicts = boundedMap(maxKeys);
  }

  isOutlier(key: string, now: number): boolean {
    return now < (this.verdicts.get(key)?.until ?? -Infinity);
  }

  outliers(now: number): Outlier[] {
    return [...this.verdicts.values()].filter(({ until }) => now < until);
  }

  /** Returns the verdict, if this request brings one about or renews it. */
  observe(id: string, now: number, path: string, outcome: Outcome): Outlier | undefined {
    this.lessonStart ??= now;
    if (now - this.lessonStart >= LEARN_EVERY_MS) this.learn(now);
    const key = detach(id);
    let conduct = this.clients.get(key);
    if (!conduct || now - conduct.since >= CONDUCT_MS) {
      conduct = new Conduct(now);
      this.clients.set(key, conduct);
    }
    conduct.add(now, path, outcome);
    if (this.active.size < this.maxKeys) this.active.set(key, conduct);

    const finding = this.norm && judge(conduct, this.norm);
    if (!finding) return undefined;
    const outlier = Object.freeze({ key, ...finding, until: now + this.verdictMs });
    this.verdicts.set(key, outlier);
    // The evidence is spent: only what it does from here on can renew the verdict.
    this.clients.delete(key);
    return outlier;
  }

  /** Outliers have no vote, unless they are most of the clients: then it may be the API's use that has changed. */
  private learn(now: number): void {
    for (const [key, conduct] of this.active) {
      if ((this.verdicts.peek(key)?.until ?? -Infinity) > (this.lessonStart as number)) this.dissenters++;
      else this.votes.push(conduct);
    }
    this.active.clear();
    this.lessonStart = now;
    if (this.votes.length + this.dissenters < FEWEST_VOTES) return;
    const lesson = this.dissenters > this.votes.length ? LOOSER : normOf(this.votes);
    this.norm = this.norm ? stepTowards(this.norm, lesson) : lesson;
    this.votes = [];
    this.dissenters = 0;
  }
}
