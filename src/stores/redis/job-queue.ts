import { answerIfKnown, type Job } from './job';

/** Small enough that Redis works on one batch while Node prepares the next. */
export const BATCH_SIZE = 32;
/** For a backlog. It keeps a script call near a millisecond, and far from the 8,000 values that Lua can unpack. */
const MOST_KEYS_IN_A_BATCH = 256;

/** Jobs that wait for a batch, in order of arrival. */
export class JobQueue {
  private jobs: Job[] = [];
  private head = 0;

  get length(): number {
    return this.jobs.length - this.head;
  }

  push(job: Job): void {
    this.jobs.push(job);
  }

  /** Puts jobs that did not run back ahead of those that came after them. */
  restore(jobs: Job[]): void {
    if (jobs.length > 0) this.jobs = jobs.concat(this.takeAll());
  }

  takeAll(): Job[] {
    const jobs = this.jobs.slice(this.head);
    this.jobs = [];
    this.head = 0;
    return jobs;
  }

  /** The jobs of the next batch. Those that can by now be answered without Redis are answered, and left out. */
  takeBatch(): Job[] {
    const batch: Job[] = [];
    const hasWaited = this.length > BATCH_SIZE;
    for (let keys = 0; this.length > 0 && keys < MOST_KEYS_IN_A_BATCH && !batch[0]?.alone; ) {
      const job = this.jobs[this.head];
      if (job.alone && batch.length > 0) break;
      this.head++;
      if (hasWaited && answerIfKnown(job)) continue;
      batch.push(job);
      keys += job.keys.length;
    }
    if (this.head * 2 >= this.jobs.length) this.jobs = this.takeAll();
    return batch;
  }
}
