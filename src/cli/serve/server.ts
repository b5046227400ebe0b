import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { type Logger, warn } from '../../base/logger';
import { beginRefusal, sendBody, sendExplanation } from '../../http/reply';
import { packRefusals } from './auth-request';
import type { Gateway } from './gateway';

/** Twice what nginx takes from a client by default. */
const MOST_HEADER_BYTES = 64 * 1024;
/** Longer than proxies keep an idle connection, so that none is closed just as it is used. */
const KEEP_ALIVE_MS = 125_000;
const SHUTDOWN_GRACE_MS = 5000;
const IDLE_SWEEP_MS = 50;

function fail(req: IncomingMessage, res: ServerResponse, status: number, message: string): void {
  beginRefusal(res, status);
  sendExplanation(req, res, message);
}

export function createGatewayServer(gateway: Gateway, logger: Logger): Server {
  const check = (req: IncomingMessage, res: ServerResponse): void =>
    gateway.check(req, res, (error) => {
      if (!error) return void res.end();
      const { status, message } = error as Error & { status?: number };
      if (status !== undefined) return fail(req, res, status, message);
      warn(logger, `a check failed: ${message}`);
      fail(req, res, 500, 'The rate limit could not be checked.');
    });

  return createServer({ maxHeaderSize: MOST_HEADER_BYTES, keepAliveTimeout: KEEP_ALIVE_MS }, (req, res) => {
    res.setHeader('Cache-Control', 'no-store');
    switch (req.url?.split('?', 1)[0].replace(/\/$/, '')) {
      case '/check':
        return check(req, res);
      case '/auth-request':
        packRefusals(res);
        return check(req, res);
      case '/healthz':
        return sendBody(res, 'application/json', JSON.stringify({ status: 'ok', degraded: gateway.degraded }));
      default:
        return fail(req, res, 404, 'Ask /check, /auth-request or /healthz.');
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
