/** Anything with a `warn` method: console, pino, winston. */
export interface Logger {
  warn(message: string): unknown;
}

export function warn(logger: Logger, message: string): void {
  try {
    logger.warn(`express-weir: ${message}`);
  } catch {
    // A broken logger leaves nowhere to report to, and must not fail the request or timer that had something to say.
  }
}

/** A `warn` that says each message once. Messages must come from a fixed set, or the memory of them would grow. */
export function warnOnce(logger: Logger): (message: string) => void {
  const said = new Set<string>();
  return (message) => {
    if (said.has(message)) return;
    said.add(message);
    warn(logger, message);
  };
}
