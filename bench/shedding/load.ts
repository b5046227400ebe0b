import { Agent, get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Priority } from 'express-weir/adaptive';
import { seededRandom } from '../learned/random';

export interface Load {
  perSecond: number;
  seconds: number;
  /** How long to wait for answers after the last request. */
  graceSeconds: number;
  keepAlive: boolean;
  /** Each request takes one of these at random. */
  mix: Priority[];
}

export interface Result {
  priority: Priority;
  /** When it was meant to be sent, from the start of the run. */
  dueMs: number;
  /** From when it was meant to be sent. For a request with no answer, until the run ended. */
  latencyMs: number;
  /** Undefined if it had no answer. */
  status?: number;
}

function send(port: number, agent: Agent, priority: Priority): Promise<number | undefined> {
  return new Promise((resolve) => {
    get({ host: '127.0.0.1', port, path: '/work', agent, headers: { 'x-priority': priority } }, (res) => {
      res.resume().on('close', () => resolve(res.complete ? res.statusCode : undefined));
    }).on('error', () => resolve(undefined));
  });
}

/** Open loop: requests go out as a Poisson process, whether or not earlier ones have been answered. */
export async function offer(port: number, load: Load): Promise<Result[]> {
  const random = seededRandom(1);
  const gapMs = (): number => (-Math.log(1 - random()) * 1000) / load.perSecond;
  const agent = new Agent({ keepAlive: load.keepAlive });
  const start = performance.now();
  const elapsed = (): number => performance.now() - start;
  const results: Result[] = [];
  const answers: Promise<void>[] = [];
  for (let dueMs = 0; dueMs < load.seconds * 1000; dueMs += gapMs()) {
    while (dueMs > elapsed()) await sleep(dueMs - elapsed());
    const result: Result = { priority: load.mix[Math.floor(random() * load.mix.length)], dueMs, latencyMs: 0 };
    results.push(result);
    answers.push(
      send(port, agent, result.priority).then((status) => {
        result.status = status;
        result.latencyMs = elapsed() - result.dueMs;
      }),
    );
  }
  await Promise.race([Promise.all(answers), sleep(load.graceSeconds * 1000, undefined, { ref: false })]);
  const final = results.map((result) => (result.status ? result : { ...result, latencyMs: elapsed() - result.dueMs }));
  agent.destroy();
  return final;
}

/** Closed loop: how many requests a second are served to clients that each wait for their last answer. */
export async function throughput(port: number, clients: number, keepAlive: boolean, seconds: number): Promise<number> {
  const agent = new Agent({ keepAlive });
  const start = performance.now();
  let served = 0;
  const client = async (): Promise<void> => {
    while (performance.now() - start < seconds * 1000) if ((await send(port, agent, 'critical')) === 200) served++;
  };
  await Promise.all(Array.from({ length: clients }, client));
  agent.destroy();
  return (served * 1000) / (performance.now() - start);
}
