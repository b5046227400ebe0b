import { IncomingMessage } from 'node:http';

/** Node 24 has no such trouble, and there the cure would only cost time. */
const CHURNS_SHAPES = Number.parseInt(process.versions.node, 10) < 24;

/**
 * Express swaps the prototype of each request. From then on V8 makes a new hidden class for every property that is
 * added, as `req.rateLimit` is, and each read after it misses every cache. Deleting a property turns the request into
 * a plain table, where neither happens. The property is put straight back, so only its place among the keys changes.
 */
export function steadyShape(req: IncomingMessage): void {
  if (!CHURNS_SHAPES || !hasSwappedPrototype(req)) return;
  const { httpVersionMinor } = req;
  if (Reflect.deleteProperty(req, 'httpVersionMinor')) req.httpVersionMinor = httpVersionMinor;
}

/** Not so for a mock, nor on a server that makes its requests from a class of its own. */
function hasSwappedPrototype(req: IncomingMessage): boolean {
  return req.constructor === IncomingMessage && Object.getPrototypeOf(req) !== IncomingMessage.prototype;
}
