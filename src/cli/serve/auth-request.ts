import type { ServerResponse } from 'node:http';
import { writeHead } from '../../adapters';
import type { Refusal } from '../../http';

/**
 * Refuses as nginx's `auth_request` needs. That takes only 401 and 403 for a refusal and drops the body, so the real
 * status and the body go in headers, from which nginx can put the refusal together again.
 */
export async function sendRefusalAs403(res: ServerResponse, refusal: Refusal): Promise<void> {
  writeHead(res, { headers: [], exposed: [], refusal: { ...refusal, status: 403 } });
  const { type, text } = await refusal.body();
  res.setHeader('Content-Type', type);
  res.setHeader('Weir-Status', refusal.status);
  // Node writes a byte for each character of a header, and a header has one line.
  res.setHeader('Weir-Body', Buffer.from(text.replace(/\p{Cc}/gu, ' ')).toString('latin1'));
  res.end();
}
