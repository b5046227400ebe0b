import { existsSync } from 'node:fs';
import { makeAbusers } from '../../bench/learned/abusers';
import { compare } from '../../bench/learned/compare';
import { LOG_PATH, readHalves } from '../../bench/learned/log';

const SEEDS = [1, 2, 3];

if (!existsSync(LOG_PATH)) throw new Error(`There is no log at ${LOG_PATH}. Set WEIR_TRAFFIC_LOG to its path.`);

test("the synthetic abusers keep the log's own hours, and are the same for the same seed", () => {
  const { second } = readHalves();
  const minuteOf = ({ at }) => Math.floor(at / 60_000);
  const minutes = new Set(second.map(minuteOf));
  const hits = makeAbusers(second, 2, 1).flatMap((abuser) => abuser.hits);
  expect(hits.length).toBeGreaterThan(1000);
  expect(hits.filter((hit) => !minutes.has(minuteOf(hit)) || hit.at % 1000 !== 0)).toEqual([]);
  expect(makeAbusers(second, 2, 1).flatMap((abuser) => abuser.hits)).toEqual(hits);
});

test('on the second half, learnedLimit catches more than the best static limit, and touches under 1%', async () => {
  const runs = await compare(2, SEEDS);
  for (const { own, learned, best } of runs) {
    expect(learned.touched / new Set(own.map(({ address }) => address)).size).toBeLessThanOrEqual(0.01);
    expect(best.touched).toBeLessThanOrEqual(learned.touched);
  }
  const caughtBy = (side) => runs.flatMap((run) => run[side].caught).length;
  expect(caughtBy('learned')).toBeGreaterThan(caughtBy('best'));
}, 180_000);
