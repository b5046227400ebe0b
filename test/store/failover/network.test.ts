import { CLIENTS, inTurn, recovered, scenario } from '../../support/rig';
import { admitted } from '../../support/stores';
import { until } from '../../support/until';

const RULE = { limit: 100, window: '1h' };

async function blackHoledAfterOneRequest(rig) {
  await rig.startBehindProxy();
  const limiter = rig.limiter(RULE);
  await limiter.consume('a');
  rig.proxy.blackHole();
  return limiter;
}

async function refuseNewConnections(rig) {
  const closed = await rig.startServer();
  await closed.kill();
  rig.proxy.targetPort = closed.port;
}

describe.each(['reply', 'request'] as const)('a %s lost on a reset connection', (part) => {
  scenario('is charged once', async (rig) => {
    await rig.startBehindProxy();
    const limiter = rig.limiter(RULE);
    await limiter.consume('a');
    rig.proxy.loseNext(part);
    expect(await admitted(limiter, 'a', 70)).toBe(70);
    expect(rig.proxy.losses).toBe(1);
    expect((await recovered(limiter)).remaining).toBe(29);
  });

  scenario('is charged once, if it left at once and by itself', async (rig) => {
    await rig.startBehindProxy();
    const limiter = rig.limiter(RULE);
    await inTurn(limiter, 'a', 20);
    rig.proxy.loseNext(part);
    expect(await limiter.consume('a')).toMatchObject({ remaining: 79 });
    expect(rig.proxy.losses).toBe(1);
    expect((await recovered(limiter)).remaining).toBe(79);
  });

  scenario('is given back once, if it was a refund', async (rig) => {
    await rig.startBehindProxy();
    const limiter = rig.limiter(RULE);
    await limiter.consume('a', 30);
    const decision = await limiter.consume('a', 20);
    rig.proxy.loseNext(part);
    await decision.settle(5);
    expect(rig.proxy.losses).toBe(1);
    expect((await recovered(limiter)).remaining).toBe(65);
  });

  scenario('is charged once when no new connection gets through for a while', async (rig) => {
    await rig.startBehindProxy();
    const limiter = rig.limiter(RULE);
    await limiter.consume('a');
    await refuseNewConnections(rig);
    rig.proxy.loseNext(part);
    expect(await limiter.consume('a', 5)).toMatchObject({ remaining: 94, degraded: true });
    rig.proxy.targetPort = rig.server.port;
    expect((await recovered(limiter)).remaining).toBe(94);
  });
});

scenario(
  'changes that were lost on their way are made in their order once Redis is back',
  async (rig) => {
    const limiter = await blackHoledAfterOneRequest(rig);
    const ban = limiter.ban('a', '1h');
    await new Promise(setImmediate);
    await Promise.all([ban, limiter.unban('a')]);
    rig.proxy.heal();
    rig.proxy.resetConnections();
    expect(await recovered(limiter)).toMatchObject({ allowed: true, remaining: 99 });
  },
  ['a URL'],
);

scenario('a request whose receipt was cut short before it was sent again is still answered', async (rig) => {
  await rig.startBehindProxy();
  const { admin, port } = rig.server;
  const limiter = rig.limiter({ ...RULE, timeout: '10s' });
  await limiter.consume('a');
  await refuseNewConnections(rig);
  rig.proxy.loseNext('reply');
  const decision = limiter.consume('a');
  await until(() => rig.proxy.losses === 1);
  for (const key of await admin.keys('weir:receipt:*')) await admin.set(key, await admin.getrangeBuffer(key, 0, 19));
  rig.proxy.targetPort = port;
  expect(await decision).toMatchObject({ allowed: true, remaining: 98, degraded: true });
});

scenario(
  'a black-holed connection is replaced, and so is a replacement that was swallowed too',
  async (rig) => {
    const limiter = await blackHoledAfterOneRequest(rig);
    expect((await inTurn(limiter, 'a', 4))[3]).toMatchObject({ remaining: 95, degraded: true });
    await until(() => rig.proxy.connections > 1);
    rig.proxy.heal();
    expect((await recovered(limiter)).remaining).toBe(95);
  },
  ['a URL'],
);

scenario(
  "a user's black-holed connection is left alone, and counting resumes when it is reset",
  async (rig) => {
    const limiter = await blackHoledAfterOneRequest(rig);
    expect((await inTurn(limiter, 'a', 4))[3]).toMatchObject({ remaining: 95, degraded: true });
    expect(rig.proxy.connections).toBe(1);
    rig.proxy.heal();
    rig.proxy.resetConnections();
    expect((await recovered(limiter)).remaining).toBe(95);
  },
  CLIENTS,
);

scenario(
  'an address that led to a replica is dialled again, and leads to the new primary',
  async (rig) => {
    await rig.startBehindProxy();
    const limiter = rig.limiter(RULE);
    await limiter.consume('a');
    const primary = await rig.startServer();
    await rig.server.admin.replicaof('127.0.0.1', primary.port);
    rig.proxy.targetPort = primary.port;
    expect(await limiter.consume('b')).toMatchObject({ degraded: true });
    await recovered(limiter, 'b');
    expect((await rig.witness({ ...RULE, redis: primary.admin }).peek('b')).remaining).toBe(99);
  },
  ['a URL'],
);
