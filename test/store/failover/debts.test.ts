import { allowedInTurn, DURABLE, OUTAGES, recovered, scenario } from '../../support/rig';
import { ALGORITHMS, testClock } from '../../support/stores';

const SECOND = 1000;

/** Each is [seconds to wait, requests]. Redis is away from the second until the last, which only looks. */
const TIMELINES = {
  'within one window': [
    [0, 3],
    [5, 2],
    [5, 2],
    [5, 0],
  ],
  'over the end of a window': [
    [0, 3],
    [50, 4],
    [60, 5],
    [10, 0],
  ],
  'in windows that have all closed': [
    [0, 3],
    [10, 7],
    [300, 0],
  ],
  'in a burst that has partly drained': [[0, 1], ...Array.from({ length: 9 }, () => [0.001, 1]), [35, 0]],
  'steadily for many windows': [[0, 1], ...Array.from({ length: 60 }, () => [7, 1]), [3, 0]],
};

describe.each(Object.entries(TIMELINES))('what was admitted %s', (_, timeline) => {
  for (const [name, outage] of Object.entries(OUTAGES)) {
    scenario(
      `leaves a ${name} Redis as if it had never been away, under every algorithm`,
      async (rig) => {
        await rig.start(DURABLE);
        const clock = testClock();
        const pairs = ALGORITHMS.map((algorithm) => {
          const rule = {
            name: algorithm,
            algorithm,
            limit: 10,
            window: 100,
            burst: /bucket/.test(algorithm) ? 10 : undefined,
            clock,
          };
          return {
            algorithm,
            limiter: rig.limiter(rule),
            undisturbed: rig.limiter({ ...rule, name: undefined, redis: undefined }),
          };
        });
        for (const [index, [seconds, requests]] of timeline.entries()) {
          if (index === 1) await outage.begin(rig.server);
          clock.advance(seconds * SECOND);
          for (const { limiter, undisturbed } of pairs) {
            expect(await allowedInTurn(limiter, 'a', requests)).toBe(await allowedInTurn(undisturbed, 'a', requests));
          }
        }
        await outage.end(rig.server);
        for (const { algorithm, limiter, undisturbed } of pairs) {
          const { remaining, resetMs } = await undisturbed.peek('a');
          expect([algorithm, await recovered(limiter)]).toMatchObject([algorithm, { remaining, resetMs }]);
        }
      },
      ['a URL'],
    );
  }
});

scenario(
  "a debt of a sliding window's previous window stays there, though another process has begun the next",
  async (rig) => {
    await rig.startBehindProxy();
    const rule = { algorithm: 'sliding-window', limit: 10, window: 100, clock: testClock() };
    const limiter = rig.limiter(rule);
    await limiter.peek('a');
    rig.proxy.blackHole();
    expect(await allowedInTurn(limiter, 'a', 8)).toBe(8);
    rule.clock.advance(175 * SECOND);
    await rig.witness(rule).consume('a');
    rig.proxy.heal();
    rig.proxy.resetConnections();
    expect((await recovered(limiter)).remaining).toBe(7);
  },
  ['a URL'],
);

scenario('the debts of many clients are all paid, though none of them comes back', async (rig) => {
  await rig.start();
  const rule = { limit: 10, window: '1h' };
  const limiter = rig.limiter(rule);
  const clients = Array.from({ length: 3000 }, (_, index) => `client-${index}`);
  await limiter.peek('a');
  rig.server.freeze();
  await Promise.all(clients.map((client) => limiter.consume(client, 3)));
  rig.server.thaw();
  await recovered(limiter);
  await limiter.close();
  const witness = rig.witness(rule);
  const decisions = await Promise.all(clients.map((client) => witness.peek(client)));
  expect(new Set(decisions.map(({ remaining }) => remaining))).toEqual(new Set([7]));
});
