import { once } from 'node:events';
import { createServer } from 'node:net';

// The system may offer one port twice before anything listens on it, as when a test asks for all of nginx's ports first.
const given = new Set<number>();

/** A loopback port that was free a moment ago, and that no earlier call has returned. */
export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as { port: number };
  await new Promise((resolve) => server.close(resolve));
  if (given.has(port)) return freePort();
  given.add(port);
  return port;
}
