// One burst of traffic through all five algorithms, side by side.
import { type AlgorithmName, createLimiter } from 'express-weir';

const ALGORITHMS: AlgorithmName[] = ['fixed-window', 'sliding-window', 'sliding-log', 'token-bucket', 'leaky-bucket'];
const LIMIT = 5;
const WINDOW_SECONDS = 10;
/** Requests in each second: one, a burst on both sides of the window's edge, a pause, and a steady stream. */
const TRAFFIC = [1, 0, 0, 0, 0, 0, 0, 0, 0, 6, 6, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0];
const COLUMN = 16;

/** For each second: a `#` for each request that reached the handler then, and a `.` for each that was refused. */
async function play(algorithm: AlgorithmName): Promise<string[]> {
  let now = 0;
  const limiter = createLimiter({ limit: LIMIT, window: WINDOW_SECONDS, algorithm, clock: () => now });
  const marks = TRAFFIC.map(() => '');
  for (const [second, requests] of TRAFFIC.entries()) {
    now = second * 1000;
    for (let i = 0; i < requests; i++) {
      const { allowed, delayMs } = await limiter.consume('client');
      marks[second + Math.floor(delayMs / 1000)] += allowed ? '#' : '.';
    }
  }
  return marks;
}

async function main(): Promise<void> {
  const columns = await Promise.all(ALGORITHMS.map(play));
  const row = (time: string, sent: string, cells: string[]): string =>
    `${time.padStart(6)}  ${sent.padEnd(8)}${cells.map((cell) => cell.padEnd(COLUMN)).join('')}`.trimEnd();
  const lines = TRAFFIC.flatMap((requests, second) => {
    const cells = columns.map((marks) => marks[second]);
    return cells.some(Boolean) ? [row(`${second} s`, '*'.repeat(requests), cells)] : [];
  });
  const served = columns.map((marks) => `${marks.join('').replaceAll('.', '').length}`);
  const sent = TRAFFIC.reduce((sum, requests) => sum + requests);
  console.log(`${LIMIT} requests per ${WINDOW_SECONDS} seconds.   * sent   # reaches the handler   . refused\n`);
  console.log([row('time', 'sent', ALGORITHMS), ...lines, row('total', `${sent}`, served)].join('\n'));
}

void main();
