import { type Contender, createContender, type Setup } from './contenders';
import { addressOf, caller, drive, type Load, type Tally } from './load';
import { expose } from './remote';

let contender: Contender;
let limit: number;
let keys: string[];
let rounds = 0;
let ask: (index: number) => unknown;
let admits: (answer: unknown) => boolean;

const methods = {
  async start(setup: Setup, clients: number, viaMiddleware: boolean): Promise<void> {
    contender = await createContender(setup);
    limit = setup.limit;
    keys = Array.from({ length: clients }, (_, index) => addressOf(index));
    const decide = viaMiddleware ? caller(contender.middleware()) : contender.decide;
    ask = (index) => decide(keys[index % keys.length]);
    admits = viaMiddleware ? Boolean : contender.admits;
  },

  /** One round. It throws unless the contender really counted, and admitted just what its limit allows. */
  async round(load: Load): Promise<Tally> {
    const before = await contender.used(keys[0]);
    const tally = await drive(load, ask, admits);
    const counted = (await contender.used(keys[0])) - before;
    const asked = Math.ceil(tally.asked / keys.length);
    const isFlood = limit < 1000;
    const quota = limit * keys.length;
    // The slack is for a look that counts, and for a window that slides. A refusal that is kept in memory may
    // outlast the flush between rounds, so only a flood's first round must use up the quota.
    const isRight = isFlood
      ? tally.admitted <= quota && (rounds > 0 || tally.admitted >= quota - 1)
      : tally.admitted === tally.asked && Math.abs(counted - asked) <= 2 + asked / 100;
    rounds++;
    if (!isRight) throw new Error(`Miscounted: ${JSON.stringify({ ...tally, firstKey: { asked, counted } })}`);
    return tally;
  },
};

export type DecisionsWorker = typeof methods;
expose(methods);
