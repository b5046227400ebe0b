import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { addressOf } from '../load';

export const CLIENTS = 1000;

const REQUESTS = Array.from({ length: CLIENTS }, (_, client) =>
  Buffer.from(`GET / HTTP/1.1\r\nHost: localhost\r\nX-Forwarded-For: ${addressOf(client)}\r\n\r\n`),
);

/** Each client in turn asks an app for its one page. Bare sockets leave the most CPU to what is measured. */
export class Visitors {
  sent = 0;
  private readonly idle: Socket[] = [];

  constructor(private readonly port: number) {}

  async oneByOne(count: number): Promise<void> {
    for (let index = 0; index < count; index++) await this.visit();
  }

  /** An open loop: each request leaves on time, whether or not the last was answered. */
  async atRate(perSecond: number, count: number): Promise<void> {
    const visits: Promise<void>[] = [];
    const start = performance.now();
    while (visits.length < count) {
      const wait = start + (visits.length * 1000) / perSecond - performance.now();
      // A timer is never shorter than a millisecond, so a request that is already late leaves at once.
      if (wait > -0.5) await sleep(Math.max(wait, 1));
      visits.push(this.visit());
    }
    await Promise.all(visits);
  }

  leave(): void {
    for (const socket of this.idle.splice(0)) socket.end();
  }

  private async visit(): Promise<void> {
    const socket = this.idle.pop() ?? connect({ port: this.port, host: '127.0.0.1', noDelay: true });
    socket.write(REQUESTS[this.sent++ % CLIENTS]);
    const response = String((await once(socket, 'data'))[0]);
    if (!response.startsWith('HTTP/1.1 200') || !response.endsWith('}')) throw new Error(`Unexpected:\n${response}`);
    this.idle.push(socket);
  }
}
