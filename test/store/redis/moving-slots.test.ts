import slotOf from 'cluster-key-slot';
import { CommandProxy } from '../../support/command-proxy';
import { IOREDIS, LIBRARIES, recovered, scenario } from '../../support/rig';

const RULE = { limit: 10, window: '1h' };

scenario(
  'a connection that breaks while a slot moves charges once',
  async (rig) => {
    const cluster = await rig.startCluster();
    const proxies = await Promise.all(cluster.nodes.map(({ port }) => CommandProxy.start(port)));
    const natMap = {};
    for (const proxy of proxies) {
      rig.defer(() => proxy.stop());
      natMap[`127.0.0.1:${proxy.targetPort}`] = { host: '127.0.0.1', port: proxy.port };
    }
    const limiter = rig.limiter({ ...RULE, redis: cluster.client({ natMap }, LIBRARIES[rig.connection].Cluster) });
    await limiter.consume('ann');
    const [key] = (await Promise.all(cluster.nodes.map(({ admin }) => admin.keys('weir:test:*}ann')))).flat();
    const source = await cluster.owner(slotOf(key));
    const move = await cluster.beginMove(slotOf(key));
    // With the receipts gone, the client's key can only be reached by itself.
    await source.admin.del(await source.admin.keys(`weir:receipt:${/{.*}/.exec(key)[0]}*`));

    let losses = 0;
    for (const proxy of proxies) {
      proxy.losesReplyTo = (args) => args.includes(key) && args[2] === '1' && losses++ === 0;
    }
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true });
    expect(losses).toBeGreaterThan(0);
    await recovered(limiter, 'ann');
    await move.finish();
    await limiter.close();
    expect(await rig.witness({ ...RULE, redis: cluster.client() }).peek('ann')).toMatchObject({ remaining: 8 });
  },
  IOREDIS,
);
