import { ignore } from '../base/maybe';

/** One listener serves all who wait on a signal. Node warns of more than ten, and walks them all to add or remove one. */
const waiting = new WeakMap<AbortSignal, Set<() => void>>();

function listenersOf(signal: AbortSignal): Set<() => void> {
  const known = waiting.get(signal);
  if (known) return known;
  const listeners = new Set<() => void>();
  waiting.set(signal, listeners);
  return listeners;
}

function tellAll(this: AbortSignal): void {
  for (const listener of listenersOf(this)) listener();
}

/** Calls `listener` when `signal` aborts, and returns the way to stop listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return ignore;
  const listeners = listenersOf(signal);
  if (listeners.size === 0) signal.addEventListener('abort', tellAll);
  listeners.add(listener);
  return () => {
    if (listeners.delete(listener) && listeners.size === 0) signal.removeEventListener('abort', tellAll);
  };
}
