import { DiskSort } from './disk-sort';
import type { LoggedRequest } from './log-reader';

/** Added to a time, so that all times have as many digits, and sort as text. */
const TIME_PADDING = 10 ** 13;
const TIME_DIGITS = 14;

/** All that one client asked for: `counts[i]` requests at `times[i]`, oldest first. */
export interface Timeline {
  client: string;
  requests: number;
  times: number[];
  counts: number[];
}

/**
 * Takes requests in any order, and gives them back a client at a time. No client's requests bear on another's count,
 * so this has the answers of one replay in time order, and needs no memory for each client.
 */
export class Traffic {
  requests = 0;
  private readonly records = new DiskSort();

  add({ client, time }: LoggedRequest): void {
    this.requests++;
    // A join copies. A template would keep the whole chunk of the log that `client` was cut from.
    this.records.add([client, TIME_PADDING + time].join(' '));
  }

  *timelines(): Generator<Timeline> {
    let timeline: Timeline | undefined;
    let previous = '';
    for (const record of this.records.sorted()) {
      if (timeline && record === previous) {
        timeline.counts[timeline.counts.length - 1]++;
      } else {
        const client = record.slice(0, -TIME_DIGITS - 1);
        if (client !== timeline?.client) {
          if (timeline) yield timeline;
          timeline = { client, requests: 0, times: [], counts: [] };
        }
        timeline.times.push(Number(record.slice(-TIME_DIGITS)) - TIME_PADDING);
        timeline.counts.push(1);
      }
      timeline.requests++;
      previous = record;
    }
    if (timeline) yield timeline;
  }

  close(): void {
    this.records.close();
  }
}
