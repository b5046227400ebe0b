import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import onFinished from 'on-finished';
import { ignore, sharingListener } from '../base';
import type { Ending } from '../http';

const onClose = sharingListener<Socket>((connection, listener) => {
  connection.once('close', listener);
  return () => connection.off('close', listener);
});

/** A pipelined response has no socket until its turn, and hears nothing if the connection closes before that. */
function connectionAwaitedBy(res: ServerResponse): Socket | undefined {
  return res.socket === null ? res.req?.socket : undefined;
}

export function isOver(res: ServerResponse): boolean {
  return onFinished.isFinished(res) || connectionAwaitedBy(res)?.destroyed === true;
}

/** No event says that a handler has ended or destroyed a response whose client has gone. */
function onCall(res: ServerResponse, method: 'end' | 'destroy', listener: () => void): void {
  const original = res[method];
  res[method] = function (this: ServerResponse, ...args: unknown[]) {
    listener();
    return Reflect.apply(original, this, args);
  };
}

/** Calls `listener` once, when the response is over. */
export function whenOver(res: ServerResponse, listener: (ending: Ending) => void): void {
  let hasFinished = false;
  let isReported = false;
  let isDestroyedByApp = false;
  let stopWaiting = ignore;
  const onHandlerEnd: Ending['onHandlerEnd'] = (onEnd) => {
    onCall(res, 'end', () => onEnd(res.statusCode));
    onCall(res, 'destroy', onEnd);
  };
  const report = (): void => {
    if (isReported) return;
    isReported = true;
    stopWaiting();
    if (hasFinished || res.writableEnded) listener({ status: res.statusCode });
    else listener({ status: undefined, onHandlerEnd: res.headersSent || isDestroyedByApp ? undefined : onHandlerEnd });
  };
  // As `pipeline` does when its source fails. The socket then closes just as if the client had left.
  onCall(res, 'destroy', () => {
    isDestroyedByApp = true;
  });
  // Under serverless-http, `writableEnded` is still false in this event. HTTP/2 emits it for a stream that was reset too.
  res.once('finish', () => {
    hasFinished = res.req?.httpVersionMajor !== 2;
  });
  const connection = connectionAwaitedBy(res);
  if (connection?.destroyed) setImmediate(report);
  else if (connection) stopWaiting = onClose(connection, report);
  onFinished(res, report);
}
