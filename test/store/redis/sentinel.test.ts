import { CLIENTS, inTurn, OUTAGES, recovered, scenario } from '../../support/rig';
import { until } from '../../support/until';

const RULE = { limit: 10, window: '1h' };

// ioredis leaves a silent primary only if it listens to the Sentinels.
describe.each([
  ['killed', {}],
  ['frozen', { failoverDetector: true }],
])('with the primary %s', (outage, options) => {
  scenario(
    'a Sentinel failover keeps what was replicated, and adds what was admitted meanwhile',
    async (rig) => {
      const primary = await rig.startServer(['--repl-diskless-sync-delay', '0']);
      const replica = await rig.startServer(['--replicaof', '127.0.0.1', `${primary.port}`]);
      await until(async () => (await replica.admin.info('replication')).includes('master_link_status:up'));
      const config = [
        `monitor main 127.0.0.1 ${primary.port} 1`,
        'down-after-milliseconds main 1000',
        'failover-timeout main 2000',
      ];
      const sentinel = await rig.startServer(['--sentinel'], config.map((line) => `sentinel ${line}\n`).join(''));
      await until(
        async () => /master-link-status,ok/.test(`${await sentinel.admin.call('SENTINEL', 'REPLICAS', 'main')}`),
        20_000,
      );

      const redis = rig.client({ sentinels: [{ host: '127.0.0.1', port: sentinel.port }], name: 'main', ...options });
      const limiter = rig.limiter({ ...RULE, redis });
      expect((await inTurn(limiter, 'a', 3))[2]).toMatchObject({ remaining: 7, degraded: false });
      const witness = rig.witness({ ...RULE, redis: replica.admin });
      await until(async () => (await witness.peek('a')).remaining === 7);

      await OUTAGES[outage].begin(primary);
      expect((await inTurn(limiter, 'a', 2))[1]).toMatchObject({ remaining: 5, degraded: true });
      await recovered(limiter);
      expect(await limiter.consume('a')).toMatchObject({ remaining: 4, degraded: false });
      expect((await witness.peek('a')).remaining).toBe(4);
      expect(rig.warnings).toHaveLength(2);
    },
    CLIENTS,
  );
});
