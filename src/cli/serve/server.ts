import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { sendBody, sendRefusal } from '../../adapters';
import { type Logger, warn } from '../../base';
import { failure, jsonBody } from '../../http';
import { packRefusals } from './auth-request';
import type { Gateway } from './gateway';

/** Twice what nginx takes from a client by default. */
const MOST_HEADER_BYTES = 64 * 1024;
/** Longer than proxies keep an idle connection, so that none is closed just as it is used. */
const KEEP_ALIVE_MS = 125_000;
const SHUTDOWN_GRACE_MS = 5000;
const IDLE_SWEEP_MS = 50;

export function createGatewayServer(gateway: Gateway, logger: Logger): Server {
  const check = (req: IncomingMessage, res: ServerResponse): Promise<unknown> =>
    gateway.check(req, res).then(
      (passes) => passes && res.end(),
      ({ status, message }: Error & { status?: number }) => {
        if (status !== undefined) return sendRefusal(res, failure(status, message));
        warn(logger, `a check failed: ${message}`);
        return sendRefusal(res, failure(500, 'The rate limit could not be checked.'));
      },
    );

  return createServer({ maxHeaderSize: MOST_HEADER_BYTES, keepAliveTimeout: KEEP_ALIVE_MS }, (req, res) => {
    res.setHeader('Cache-Control', 'no-store');
    switch (req.url?.split('?', 1)[0].replace(/\/$/, '')) {
      case '/check':
        return check(req, res);
      case '/auth-request':
        packRefusals(res);
        return check(req, res);
      case '/healthz':
        return gateway.isDegraded().then((degraded) => sendBody(res, jsonBody({ status: 'ok', degraded })));
      default:
        return sendRefusal(res, failure(404, 'Ask /check, /auth-request or /healthz.'));
    }
  });
}

/** Takes no more connections, and gives the checks under way a few seconds to finish. */
export async function drain(server: Server): Promise<void> {
  // `close` ends only the connections that are idle at that moment.
  const sweep = setInterval(() => server.closeIdleConnections(), IDLE_SWEEP_MS);
  const deadline = setTimeout(() => server.closeAllConnections(), SHUTDOWN_GRACE_MS);
  await once(server.close(), 'close');
  clearInterval(sweep);
  clearTimeout(deadline);
}
