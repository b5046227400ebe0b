import { once } from 'node:events';
import { createServer, type Server, type ServerResponse } from 'node:http';
import { sendBody, sendRefusal, writeHead } from '../../adapters';
import { type Logger, warn } from '../../base';
import { failure, jsonBody, type Refusal } from '../../http';
import type { Gateway } from './gateway';
import { ENDPOINT_PATHS, endpointAt } from './proxies';

/** Twice what nginx takes from a client by default. */
const MOST_HEADER_BYTES = 64 * 1024;
/** Longer than proxies keep an idle connection, so that none is closed just as it is used. */
const KEEP_ALIVE_MS = 125_000;
const SHUTDOWN_GRACE_MS = 5000;
const IDLE_SWEEP_MS = 50;

/**
 * Refuses as nginx's `auth_request` needs. That takes only 401 and 403 for a refusal and drops the body, so the real
 * status and the body go in headers, from which nginx can put the refusal together again.
 */
async function sendRefusalAs403(res: ServerResponse, refusal: Refusal): Promise<void> {
  writeHead(res, { headers: [], exposed: [], refusal: { ...refusal, status: 403 } });
  const { type, text } = await refusal.body();
  res.setHeader('Content-Type', type);
  res.setHeader('Weir-Status', refusal.status);
  // Node writes a byte for each character of a header, and a header has one line.
  res.setHeader('Weir-Body', Buffer.from(text.replace(/\p{Cc}/gu, ' ')).toString('latin1'));
  res.end();
}

export function createGatewayServer(gateway: Gateway, logger: Logger): Server {
  const failureOf = ({ status, message }: Error & { status?: number }): Refusal => {
    if (status !== undefined) return failure(status, message);
    warn(logger, `a check failed: ${message}`);
    return failure(500, 'The rate limit could not be checked.');
  };

  return createServer({ maxHeaderSize: MOST_HEADER_BYTES, keepAliveTimeout: KEEP_ALIVE_MS }, async (req, res) => {
    res.setHeader('Cache-Control', 'no-store');
    const [path] = (req.url ?? '').split('?', 1);
    if (path.replace(/\/$/, '') === '/healthz')
      return sendBody(res, jsonBody({ status: 'ok', degraded: await gateway.isDegraded() }));
    const endpoint = endpointAt(path);
    if (!endpoint) return sendRefusal(res, failure(404, `Ask ${ENDPOINT_PATHS.join(', ')} or /healthz.`));
    const refusal = await gateway.check(endpoint, req, res).catch(failureOf);
    if (!refusal) return void res.end();
    return endpoint.refusesWith403 ? sendRefusalAs403(res, refusal) : sendRefusal(res, refusal);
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
