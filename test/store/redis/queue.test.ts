import { nextTick } from 'node:process';
import { setImmediate } from 'node:timers/promises';
import { JobQueue } from '../../../src/stores/redis/job-queue';
import { Turn } from '../../../src/stores/redis/turn';

/** A capital letter is a job that must travel alone. */
const jobs = (letters) => [...letters].map((key) => ({ keys: [key], alone: key < 'a' }));

function batchesOf(queue) {
  const batches = [];
  while (queue.length > 0) batches.push(queue.takeBatch());
  return batches.map((batch) => batch.flatMap(({ keys }) => keys).join(''));
}

test('a job whose slot is on the move shares its batch with none, and keeps its place', () => {
  const queue = new JobQueue();
  for (const job of jobs('abCDef')) queue.push(job);
  expect(batchesOf(queue)).toEqual(['ab', 'C', 'D', 'ef']);
});

test('jobs that did not run go ahead of those that came later', () => {
  const queue = new JobQueue();
  for (const job of jobs('cd')) queue.push(job);
  queue.restore(jobs('ab'));
  expect(batchesOf(queue)).toEqual(['abcd']);
});

test('an early flush does not wait for the end of the turn, and is not repeated there', async () => {
  const turn = new Turn();
  const channel = { flush: jest.fn() };
  turn.flushAtEnd(channel);
  turn.flushEarly();
  await new Promise((resolve) => nextTick(resolve));
  expect(channel.flush).toHaveBeenCalledTimes(1);
  await setImmediate();
  expect(channel.flush).toHaveBeenCalledTimes(1);
});
