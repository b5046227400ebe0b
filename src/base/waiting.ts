import { ignore } from './maybe';

/** `setTimeout` fires at once when it is asked for more than this, which is 24.8 days. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/**
 * Calls `callback` after any length of time, and returns a function that cancels it. It uses the global timers, unlike
 * the stores, so that a user's fake timers can move these waits.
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

type Listen<Source> = (source: Source, listener: () => void) => () => void;

/**
 * Wraps `listen` so that each source has one real listener, however many wait on it: Node warns of more than ten.
 * Both `listen` and the result return a function that stops listening.
 */
export function sharingListener<Source extends object>(listen: Listen<Source>): Listen<Source> {
  const groups = new WeakMap<Source, { listeners: Set<() => void>; stop(): void }>();
  return (source, listener) => {
    const group = groups.get(source) ?? {
      listeners: new Set(),
      stop: listen(source, () => {
        for (const each of group.listeners) each();
      }),
    };
    groups.set(source, group);
    group.listeners.add(listener);
    return () => {
      if (!group.listeners.delete(listener) || group.listeners.size > 0) return;
      groups.delete(source);
      group.stop();
    };
  };
}

const listenForAbort = sharingListener<AbortSignal>((signal, listener) => {
  signal.addEventListener('abort', listener);
  return () => signal.removeEventListener('abort', listener);
});

/** Calls `listener` when `signal` aborts, and returns a function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  return signal ? listenForAbort(signal, listener) : ignore;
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
