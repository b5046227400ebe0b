import type { ServerResponse } from 'node:http';

/**
 * Makes `res` answer as nginx's `auth_request` needs. That takes only 401 and 403 for a refusal and drops the body, so
 * a refusal goes as a 403, with its real status and its body in headers from which nginx can put it together again.
 */
export function packRefusals(res: ServerResponse): void {
  const end = res.end.bind(res);
  res.end = ((body = ''): ServerResponse => {
    if (res.statusCode < 400) return end();
    res.setHeader('Weir-Status', res.statusCode);
    // Node writes a byte for each character of a header, and a header has one line.
    res.setHeader('Weir-Body', Buffer.from(body.replace(/\p{Cc}/gu, ' ')).toString('latin1'));
    res.removeHeader('Content-Length');
    res.statusCode = 403;
    return end();
  }) as ServerResponse['end'];
}
