import { CommandProxy } from '../../support/command-proxy';
import { runFast } from '../../support/fast-script';
import { recovered, scenario } from '../../support/rig';

const URL_ONLY = ['a URL'];
const RULE = { limit: 1e6, window: '1h' };

/** The outages of an app that takes requests from new clients for four seconds, and works `busyMs` in every 50. */
const outagesOf = (rig, busyMs) =>
  runFast(
    1,
    `const limiter = createLimiter({ limit: 1e6, window: '1h', redis: '${rig.redis}', logger: { warn() {} } });
    let [outages, clients] = [0, 0];
    limiter.on('storeDown', () => outages++);
    for (const end = performance.now() + 4000; performance.now() < end; await sleep(50 - ${busyMs})) {
      for (let request = 0; request < 100; request++) limiter.consume(clients++);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${busyMs});
    }
    console.log(outages);`,
  );

scenario(
  'round trips just over the timeout are at most two outages, in a busy app',
  async (rig) => {
    const proxy = await CommandProxy.before(rig);
    proxy.delayMs = 300;
    expect(await outagesOf(rig, 20)).toBeLessThanOrEqual(2);
  },
  URL_ONLY,
);

scenario(
  'a Redis that the requests fill is one or two outages',
  async (rig) => {
    await rig.start(['--maxmemory-policy', 'noeviction']);
    const { admin } = rig.server;
    await admin.config('SET', 'maxmemory', Number(/used_memory:(\d+)/.exec(await admin.info('memory'))[1]) + 400_000);
    expect([1, 2]).toContain(await outagesOf(rig, 0));
  },
  URL_ONLY,
);

scenario(
  'the timeout covers the wait for a place in a batch',
  async (rig) => {
    const proxy = await CommandProxy.before(rig);
    const limiter = rig.limiter({ rules: [RULE, { ...RULE, window: '2h' }, { ...RULE, window: '3h' }] });
    await limiter.consume('a');
    Object.assign(proxy, { delayMs: 150, queuesReplies: true });
    const decisions = await Promise.all(Array.from({ length: 12_000 }, (_, key) => limiter.consume(key)));
    expect(decisions.at(-1)).toMatchObject({ allowed: true, degraded: true });
    expect(rig.warnings).not.toEqual([]);
    proxy.delayMs = 0;
    await recovered(limiter);
    for (const key of [0, 6000, 11_999]) expect((await recovered(limiter, key)).remaining).toBe(1e6 - 1);
  },
  URL_ONLY,
);
