import { IncomingMessage } from 'node:http';

/**
 * Express swaps the prototype of each request. From then on V8 makes a new hidden class for every property that is
 * added, as `req.rateLimit` is, and each read after it misses every cache. Deleting a property turns the request into
 * a plain table, where neither happens. The property is put straight back, so only its place among the keys changes.
 */
export function steadyShape(req: IncomingMessage): void {
  // A server with a request class of its own needs no swap, and is faster as it is.
  if (req.constructor !== IncomingMessage) return;
  const { httpVersionMinor } = req;
  if (Reflect.deleteProperty(req, 'httpVersionMinor')) req.httpVersionMinor = httpVersionMinor;
}
