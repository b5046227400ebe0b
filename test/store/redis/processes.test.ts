import { scenario } from '../../support/rig';
import { ALGORITHMS } from '../../support/stores';

const withUrl = (name, run) => scenario(name, run, ['a URL']);
const total = (results, field) => results.reduce((sum, result) => sum + result[field], 0);

withUrl("a killed process's concurrency slots are back within 15 s", async (rig) => {
  await rig.start();
  const rule = { name: 'slots', concurrency: 2 };
  const holder = await rig.worker([rule]);
  expect(await holder.call('consume', 0, 'a', 3)).toEqual({ allowed: 2, degraded: 0 });
  await holder.kill();
  const killedAt = Date.now();
  expect(await rig.witness(rule).consume('a')).toMatchObject({ allowed: false, degraded: false });
  const later = rig.witness({ ...rule, clock: () => killedAt + 15_000 });
  expect(await later.peek('a')).toMatchObject({ remaining: 2, degraded: false });
});

withUrl('four processes that race on one key admit exactly the limit, under every algorithm', async (rig) => {
  await rig.start();
  const rules = ALGORITHMS.map((algorithm) => {
    return {
      name: algorithm,
      algorithm,
      limit: 100,
      window: '1000d',
      burst: /bucket/.test(algorithm) ? 100 : undefined,
    };
  });
  const workers = await Promise.all([0, 1, 2, 3].map(() => rig.worker(rules)));
  for (const [index, { name }] of rules.entries()) {
    const results = await Promise.all(workers.map((worker) => worker.call('consume', index, 'a', 90)));
    expect([name, total(results, 'allowed'), total(results, 'degraded')]).toEqual([name, 100, 0]);
  }
});

withUrl('processes whose clocks are 10 s apart share one bucket and one window', async (rig) => {
  await rig.start();
  const rules = [
    { name: 'bucket', algorithm: 'token-bucket', limit: 1, window: 8, burst: 4 },
    { name: 'window', limit: 4, window: 8 },
  ];
  const [behind, ahead] = await Promise.all([rig.worker(rules), rig.worker(rules, 10_000)]);
  for (const index of rules.keys()) {
    const results = [];
    for (const worker of [behind, ahead, behind, ahead]) results.push(await worker.call('consume', index, 'a', 3));
    expect(total(results, 'allowed')).toBe(4);
  }
  rig.server.freeze();
  expect(await ahead.call('consume', 0, 'a', 3)).toMatchObject({ allowed: 0 });
});

withUrl('acquire paces two processes, and asks Redis only when a turn is due', async (rig) => {
  await rig.start();
  const rule = { name: 'paced', algorithm: 'token-bucket', limit: 5, window: 1, burst: 1 };
  const workers = await Promise.all([rig.worker([rule]), rig.worker([rule])]);
  const [callsBefore, began] = [await rig.server.scriptCalls(), Date.now()];
  const times = (await Promise.all(workers.map((worker) => worker.call('acquire', 0, 'a', 5)))).flat().sort();
  expect(times).toHaveLength(10);
  for (const [turn, time] of times.entries()) expect(time - began).toBeGreaterThanOrEqual(turn * 200);
  expect((await rig.server.scriptCalls()) - callsBefore).toBeLessThan(50);
});
