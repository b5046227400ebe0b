import { setTimeout as sleep } from 'node:timers/promises';

/** Waits for something outside the test's control, such as another process, and returns what `probe` then gave. */
export async function until<T>(probe: () => T | Promise<T>, timeoutMs = 10_000): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const result = await probe();
    if (result) return result;
    if (performance.now() > deadline) throw new Error(`Still not true after ${timeoutMs} ms: ${probe}`);
    await sleep(10);
  }
}
