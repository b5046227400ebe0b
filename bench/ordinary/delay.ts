import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Remote } from '../remote';
import { median } from '../report';
import type { DelayWorker } from './delay-worker';

/** The median time of a PING, in milliseconds. */
async function roundTrip(port: number, pauseMs: number): Promise<number> {
  const socket = connect({ port, host: '127.0.0.1', noDelay: true });
  const times: number[] = [];
  for (const end = performance.now() + 400; performance.now() < end; await sleep(pauseMs)) {
    const start = performance.now();
    socket.write('PING\r\n');
    await once(socket, 'data');
    times.push(performance.now() - start);
  }
  socket.end();
  return median(times);
}

/**
 * Makes the proxy add `milliseconds` in all, its own two hops included, which take longer the longer it has been idle.
 * Returns what it was then measured to add.
 */
export async function setDelay(
  proxy: Remote<DelayWorker>,
  ports: { direct: number; delayed: number },
  milliseconds: number,
  perSecond: number,
): Promise<number> {
  const direct = await roundTrip(ports.direct, 1000 / perSecond);
  const addedBy = async (hold: number): Promise<number> => {
    await proxy.call('hold', hold);
    return (await roundTrip(ports.delayed, 1000 / perSecond)) - direct;
  };
  return addedBy(2 * milliseconds - (await addedBy(milliseconds)));
}
