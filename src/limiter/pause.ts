import { onAbort } from './abort';

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/**
 * Calls `callback` after any length of time, and returns the way to cancel. It uses the global timers, unlike the
 * stores: these waits are behaviour that a user's fake timers should be able to move.
 */
export function later(milliseconds: number, callback: () => void): () => void {
  let timer: NodeJS.Timeout;
  const wait = (left: number): void => {
    timer =
      left > LONGEST_TIMER_MS
        ? setTimeout(wait, LONGEST_TIMER_MS, left - LONGEST_TIMER_MS)
        : setTimeout(callback, left);
  };
  wait(milliseconds);
  return () => clearTimeout(timer);
}

/** Resolves after `milliseconds`, or as soon as `signal` aborts. */
export function pause(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      cancel();
      stopListening();
      resolve();
    };
    const cancel = later(milliseconds, end);
    const stopListening = onAbort(signal, end);
    if (signal?.aborted) end();
  });
}
