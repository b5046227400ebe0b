import { type BoundedMap, boundedMap, detach } from '../../base';
import { Activity, type ResponseKind } from './activity';
import { type Baseline, baselineOf, stepTowards } from './baseline';
import { type Finding, judge } from './judge';

/** A verdict on one client. */
export interface Outlier extends Finding {
  /** The client, as in `decision.key`. Credentials and long keys are hashed. */
  readonly key: string;
  /** When the verdict ends, in epoch milliseconds. */
  readonly until: number;
}

const LEARN_EVERY_MS = 3_600_000;
const ACTIVITY_KEPT_MS = 6 * LEARN_EVERY_MS;
const FEWEST_CLIENTS = 50;
const LOOSER: Baseline = { rate: Infinity, paths: Infinity, errors: 1 };

/** Learns the baseline from the clients of each hour, and holds verdicts on those who are far from it. */
export class Model {
  private baseline: Baseline | undefined;
  private readonly clients: BoundedMap<string, Activity>;
  /** Apart from `clients`, so that a crowd of new keys cannot push a verdict out. */
  private readonly verdicts: BoundedMap<string, Outlier>;
  private hourStart: number | undefined;
  private readonly active = new Map<string, Activity>();
  private sample: Activity[] = [];
  private outlierCount = 0;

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
  observe(id: string, now: number, path: string, response: ResponseKind): Outlier | undefined {
    this.hourStart ??= now;
    if (now - this.hourStart >= LEARN_EVERY_MS) this.learn(now);
    const key = detach(id);
    let activity = this.clients.get(key);
    if (!activity || now - activity.since >= ACTIVITY_KEPT_MS) {
      activity = new Activity(now);
      this.clients.set(key, activity);
    }
    activity.add(now, path, response);
    if (this.active.size < this.maxKeys) this.active.set(key, activity);

    const finding = this.baseline && judge(activity, this.baseline);
    if (!finding) return undefined;
    const outlier = Object.freeze({ key, ...finding, until: now + this.verdictMs });
    this.verdicts.set(key, outlier);
    // Only what it does from here on can renew the verdict.
    this.clients.delete(key);
    return outlier;
  }

  /** Outliers are left out, unless they are most of the clients: then it may be the API's use that has changed. */
  private learn(now: number): void {
    for (const [key, activity] of this.active) {
      if ((this.verdicts.peek(key)?.until ?? -Infinity) > (this.hourStart as number)) this.outlierCount++;
      else this.sample.push(activity);
    }
    this.active.clear();
    this.hourStart = now;
    if (this.sample.length + this.outlierCount < FEWEST_CLIENTS) return;
    const learned = this.outlierCount > this.sample.length ? LOOSER : baselineOf(this.sample);
    this.baseline = this.baseline ? stepTowards(this.baseline, learned) : learned;
    this.sample = [];
    this.outlierCount = 0;
  }
}
