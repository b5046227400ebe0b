import { afterUserCall, ignore, type Logger, show, warn } from '../base';
import type { LimiterEvents, Listener } from './types';

type Event = keyof LimiterEvents;

export const EVENTS = [
  'allowed',
  'refused',
  'shadow',
  'banned',
  'threshold',
  'storeDown',
  'storeUp',
  'storeLatency',
] satisfies Event[];

/** Not an EventEmitter, where one listener that throws stops the others and reaches whoever emitted. */
export class Events {
  /** Whether anyone has ever listened. Until then a request skips all of this. */
  hasListeners = false;
  private readonly listeners: { [E in Event]?: Listener<E>[] } = {};
  private readonly failed = new Set<Event>();

  constructor(private readonly logger: Logger) {}

  on<E extends Event>(event: E, listener: Listener<E>): void {
    this.hasListeners = true;
    Object.assign(this.listeners, { [event]: [...(this.listeners[event] ?? []), listener] });
  }

  off<E extends Event>(event: E, listener: Listener<E>): void {
    Object.assign(this.listeners, { [event]: this.listeners[event]?.filter((other) => other !== listener) });
  }

  has(event: Event): boolean {
    return (this.listeners[event]?.length ?? 0) > 0;
  }

  emit<E extends Event>(event: E, ...args: LimiterEvents[E]): void {
    for (const listener of this.listeners[event] ?? []) {
      try {
        const result = afterUserCall(listener(...args), ignore);
        if (result instanceof Promise) result.catch((error: unknown) => this.report(event, error));
      } catch (error) {
        this.report(event, error);
      }
    }
  }

  private report(event: Event, error: unknown): void {
    if (this.failed.has(event)) return;
    this.failed.add(event);
    warn(
      this.logger,
      `a listener for '${event}' failed with ${show((error as Error)?.message ?? error)}. Later failures are not logged.`,
    );
  }
}
