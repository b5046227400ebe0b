import { REDIS_PEERS, type Setup } from '../contenders';

const HOUR = 3600;
const THREE_WINDOWS = [HOUR, 24 * HOUR, 7 * 24 * HOUR];

/** What is compared, and at which delays to the round trip, in milliseconds. */
export const GROUPS = { 'one rule': [0, 1, 10], 'three rules': [1], bucket: [0], log: [0] };

export interface Entry {
  name: string;
  group: keyof typeof GROUPS;
  /** A request passes each in turn. */
  limiters: Setup[];
}

function limiter(library: Setup['library'], more: Partial<Setup> = {}): Setup {
  return { library, limit: 1000, windows: [HOUR], ...more };
}

function entry(group: Entry['group'], library: Setup['library'], more?: Partial<Setup>): Entry {
  return { name: library, group, limiters: [limiter(library, more)] };
}

export const NO_LIMITER: Entry = { name: 'no limiter', group: 'one rule', limiters: [] };

export const ENTRIES: Entry[] = [
  entry('one rule', 'express-weir'),
  { ...entry('one rule', 'express-weir', { options: { syncEvery: '100ms' } }), name: 'express-weir, syncEvery' },
  ...REDIS_PEERS.map((peer) => entry('one rule', peer)),

  entry('three rules', 'express-weir', { windows: THREE_WINDOWS }),
  ...REDIS_PEERS.map(
    (peer): Entry => ({
      name: `${peer}, stacked`,
      group: 'three rules',
      limiters: THREE_WINDOWS.map((window, index) => limiter(peer, { windows: [window], prefix: `${index}` })),
    }),
  ),

  entry('bucket', 'express-weir', { options: { algorithm: 'token-bucket' } }),
  entry('bucket', 'redis-gcra'),
  entry('log', 'express-weir', { options: { algorithm: 'sliding-log' } }),
  entry('log', 'async-ratelimiter'),
];
