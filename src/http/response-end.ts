import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import onFinished from 'on-finished';

/** What to call when a connection closes, for the responses that are queued on it. One listener serves them all. */
const queued = new WeakMap<Socket, Set<() => void>>();

/** A pipelined response has no socket until its turn, and hears nothing if the connection closes before that. */
function connectionAwaitedBy(res: ServerResponse): Socket | undefined {
  return res.socket === null ? res.req?.socket : undefined;
}

function queueOf(connection: Socket): Set<() => void> {
  const known = queued.get(connection);
  if (known) return known;
  const queue = new Set<() => void>();
  queued.set(connection, queue);
  connection.once('close', () => {
    for (const end of queue) end();
  });
  return queue;
}

/** Whether the response has been sent, or its client has gone. */
export function isOver(res: ServerResponse): boolean {
  return onFinished.isFinished(res) || connectionAwaitedBy(res)?.destroyed === true;
}

/** Calls `listener` once, when the response is over. */
export function whenOver(res: ServerResponse, listener: () => void): void {
  const connection = connectionAwaitedBy(res);
  if (!connection) return void onFinished(res, listener);
  if (connection.destroyed) return void setImmediate(listener);
  const queue = queueOf(connection);
  const end = (): void => {
    if (queue.delete(end)) listener();
  };
  queue.add(end);
  onFinished(res, end);
}

/** A signal that aborts when the response is over: for a request that is still waiting, when its client has gone. */
export function departureOf(res: ServerResponse): AbortSignal {
  const controller = new AbortController();
  if (isOver(res)) controller.abort();
  else whenOver(res, () => controller.abort());
  return controller.signal;
}
