import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Request } from 'express';
import { type AlgorithmName, createLimiter } from 'express-weir';
import { learnedLimit } from 'express-weir/adaptive';
import type { Hit } from './log';

export interface StaticLimit {
  limit: number;
  window: string;
  algorithm: AlgorithmName;
}

/** What the learned limit starts from. */
export const FULL_LIMIT: StaticLimit = { limit: 100, window: '1m', algorithm: 'fixed-window' };

export interface Replay {
  refused: Hit[];
  /** The clients with a refusal or a verdict. */
  marked: Set<string>;
}

export async function replayStatic(hits: Hit[], rule: StaticLimit): Promise<Replay> {
  let now = 0;
  const limiter = createLimiter({ ...rule, clock: () => now });
  const refused: Hit[] = [];
  for (const hit of hits) {
    now = hit.at;
    if (!(await limiter.consume(hit.address)).allowed) refused.push(hit);
  }
  await limiter.close();
  return { refused, marked: new Set(refused.map(({ address }) => address)) };
}

/** Replays `hits` with default options and `enforce`, and reports on those from the time `from`. */
export async function replayLearned(hits: Hit[], from: number): Promise<Replay> {
  let now = 0;
  let req: Request;
  const clock = (): number => now;
  const learned = learnedLimit(FULL_LIMIT.limit, { enforce: true, clock, onOutlier: () => {} });
  const limiter = createLimiter({ ...FULL_LIMIT, limit: () => learned(req), clock });
  const replay: Replay = { refused: [], marked: new Set() };
  for (const hit of hits) {
    now = hit.at;
    // A response that is over already is looked at in the next turn, by when it has its status.
    const res = { finished: true, statusCode: hit.status };
    req = { socket: { remoteAddress: hit.address }, headers: {}, baseUrl: '', path: hit.path, res } as Request;
    const { allowed } = await limiter.consume(hit.address);
    if (!allowed) res.statusCode = 429;
    await nextTurn();
    if (now < from) continue;
    if (!allowed) replay.refused.push(hit);
    if (!allowed || learned.outliers().some(({ key }) => key === hit.address)) replay.marked.add(hit.address);
  }
  await limiter.close();
  return replay;
}
