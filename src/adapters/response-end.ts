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

/** No event says that a handler has ended a response whose client has gone. */
function onEndCall(res: ServerResponse, listener: () => void): void {
  const { end } = res;
  res.end = function (this: ServerResponse, ...args: Parameters<typeof end>) {
    listener();
    return end.apply(this, args);
  } as typeof end;
}

/** Calls `listener` once, when the response is over. */
export function whenOver(res: ServerResponse, listener: (ending: Ending) => void): void {
  let hasFinished = false;
  let isReported = false;
  let stopWaiting = ignore;
  const report = (): void => {
    if (isReported) return;
    isReported = true;
    stopWaiting();
    if (hasFinished || res.writableEnded) listener({ status: res.statusCode });
    else listener({ status: undefined, onHandlerEnd: res.headersSent ? undefined : (onEnd) => onEndCall(res, onEnd) });
  };
  // Under serverless-http, `writableEnded` is still false in this event. HTTP/2 emits it for a stream that was reset too.
  res.once('finish', () => {
    hasFinished = res.req?.httpVersionMajor !== 2;
  });
  const connection = connectionAwaitedBy(res);
  if (connection?.destroyed) setImmediate(report);
  else if (connection) stopWaiting = onClose(connection, report);
  onFinished(res, report);
}
