import { setTimeout as sleep } from 'node:timers/promises';
import { CLIENTS, DURABLE, inTurn, OUTAGES, recovered, scenario } from '../../support/rig';
import { admitted } from '../../support/stores';
import { until } from '../../support/until';
import { rowsOf } from '../../support/usage';

const RULE = { limit: 1000, window: '1h' };
const connections = async ({ admin }) => (await admin.client('LIST')).trim().split('\n').length;

scenario('close() delivers what is on its way, and later requests are counted in the process', async (rig) => {
  await rig.start();
  const limiter = rig.limiter(RULE);
  const pending = admitted(limiter, 'a', 500);
  await Promise.all([limiter.close(), limiter.close()]);
  expect(await pending).toBe(500);
  expect(await limiter.consume('a')).toMatchObject({ remaining: 499, degraded: true });
  expect((await rig.witness(RULE).peek('a')).remaining).toBe(500);
  expect(rig.warnings).toEqual([]);
});

scenario(
  'the last close() ends a connection that limiters share',
  async (rig) => {
    await rig.start();
    const [first, second] = [rig.limiter(RULE), rig.limiter({ ...RULE, name: 'other' })];
    await first.consume('a');
    await first.close();
    expect(await second.consume('a')).toMatchObject({ degraded: false });
    expect(await connections(rig.server)).toBe(2);
    await second.close();
    await rig.limiter(RULE).close();
    await until(async () => (await connections(rig.server)) === 1);
  },
  ['a URL'],
);

scenario("close() does not wait for another limiter's traffic to end", async (rig) => {
  await rig.start();
  const [closing, busy] = [rig.limiter(RULE), rig.limiter({ name: 'other', limit: 1e9 })];
  let isClosed = false;
  const traffic = Array.from({ length: 200 }, async () => {
    while (!isClosed) await busy.consume('a');
  });
  const decision = await closing.consume('a', 10);
  void decision.settle(3);
  await closing.close();
  isClosed = true;
  await Promise.all(traffic);
  expect((await rig.witness(RULE).peek('a')).remaining).toBe(997);
});

scenario('close() just after an outage pays its debts first', async (rig) => {
  await rig.start();
  const limiter = rig.limiter(RULE);
  await limiter.consume('a');
  rig.server.freeze();
  await limiter.consume('a', 5);
  rig.server.thaw();
  await new Promise((resolve) => limiter.on('storeUp', () => resolve(limiter.close())));
  expect((await recovered(rig.witness(RULE))).remaining).toBe(994);
});

describe.each([1, 3])('after Redis has been frozen %i times in a row', (freezes) => {
  scenario('close() tries it at once, and loses no usage', async (rig) => {
    await rig.start();
    const monthly = { limit: 10, calendar: 'month', soft: true };
    const limiter = rig.limiter(monthly);
    for (let i = 0; i < freezes; i++) {
      await recovered(limiter);
      rig.server.freeze();
      await limiter.consume('a');
      rig.server.thaw();
    }
    expect((await inTurn(limiter, 'a', 1000))[999].degraded).toBe(true);
    await limiter.close();
    expect(await rowsOf(rig.witness(monthly))).toMatchObject([{ used: 1000 + freezes }]);
  });
});

scenario(
  'close() goes on trying, and delivers charges and bans to a Redis that starts meanwhile',
  async (rig) => {
    await rig.start(DURABLE);
    const limiter = rig.limiter({ ...RULE, timeout: '10s' });
    await limiter.consume('a');
    await rig.server.kill();
    await limiter.consume('a');
    await limiter.ban('b', '1h');
    await Promise.all([limiter.close(), sleep(300).then(() => rig.server.start())]);
    const witness = rig.witness(RULE);
    expect([await witness.peek('a'), await witness.bans()]).toMatchObject([{ used: 2 }, [{ key: 'b' }]]);
  },
  ['a URL'],
);

scenario(
  "close() waits for the next attempt of the app's client, which sleeps after a long outage",
  async (rig) => {
    const pause = () => 2200;
    await rig.start(DURABLE, { retryStrategy: pause });
    const limiter = rig.limiter(RULE);
    await limiter.consume('a');
    await rig.server.kill();
    await limiter.consume('a');
    await rig.server.start();
    await limiter.close();
    expect(await rig.witness(RULE).peek('a')).toMatchObject({ used: 2 });
  },
  CLIENTS,
);

scenario(
  'close() leaves a connection that a firewall has forgotten',
  async (rig) => {
    await rig.startBehindProxy();
    const limiter = rig.limiter(RULE);
    await limiter.consume('a');
    rig.proxy.blackHole();
    await limiter.consume('a');
    rig.proxy.heal();
    await limiter.close();
    expect(await rig.witness(RULE).peek('a')).toMatchObject({ used: 2 });
  },
  ['a URL'],
);

describe.each(Object.entries(OUTAGES))('while Redis is %s', (_, outage) => {
  scenario('close() returns, and those who were waiting have their answers', async (rig) => {
    await rig.start();
    const limiter = rig.limiter(RULE);
    await limiter.consume('a');
    await outage.begin(rig.server);
    const pending = limiter.consume('a');
    await limiter.close();
    expect(await pending).toMatchObject({ remaining: 998, degraded: true });
    await outage.end(rig.server);
    await recovered(rig.limiter(RULE));
    expect(limiter.degraded).toBe(true);
  });
});

scenario('requests that go on arriving through a close are all answered', async (rig) => {
  await rig.start();
  const limiter = rig.limiter({ limit: 1e6, window: '1h' });
  await limiter.consume('warm-up');
  let isClosed = false;
  const lanes = Array.from({ length: 100 }, async (_, lane) => {
    let decision;
    do decision = await limiter.consume(`client${lane}`);
    while (!isClosed && !decision.degraded);
    return decision.allowed;
  });
  await limiter.close();
  isClosed = true;
  expect(await Promise.all(lanes)).toEqual(Array(100).fill(true));
});

scenario('a change after close() is delivered, or rejects', async (rig) => {
  await rig.start();
  const options = { limit: 10_000 };
  const [limiter, neighbour] = [rig.limiter(options), rig.limiter({ name: 'other' })];
  const [first, second, third] = await Promise.all([...'abc'].map((key) => limiter.consume(key, 100)));
  await limiter.close();
  await first.settle(5000);
  await neighbour.close();
  const closed = { code: 'WEIR_STORE_UNAVAILABLE', message: expect.stringContaining('closed') };
  void third.settle(5000);
  await expect(second.settle(5000)).rejects.toMatchObject(closed);
  for (const call of [() => limiter.reset('a'), () => limiter.ban('a', '1h'), () => limiter.unban('a')])
    await expect(call()).rejects.toMatchObject(closed);
  expect(rig.warnings).toEqual([expect.stringContaining('closed')]);
  expect(await rig.witness(options).peek('a')).toMatchObject({ used: 5000, allowed: true });
});
