import { setTimeout as sleep } from 'node:timers/promises';
import { loginLimiter } from 'express-weir';
import { DURABLE, inTurn, recovered, scenario } from '../../support/rig';

const URL_ONLY = ['a URL'];
const from = (remoteAddress) => ({ headers: {}, socket: { remoteAddress } });

function logins(rig, options = {}) {
  const made = loginLimiter({ name: 'login', redis: rig.redis, logger: rig.logger, ...options });
  rig.defer(() => made.limiter.close());
  return made;
}

scenario(
  'a ban, an unban and a reset reach Redis after more logins than an outage can hold',
  async (rig) => {
    await rig.start(DURABLE);
    const { attempt, limiter } = logins(rig, { timeout: '20s' });
    await limiter.ban('bob', '1h');
    for (let i = 0; i < 5; i++) await attempt(from('192.0.2.1'), 'cy');
    await rig.server.kill();
    for (let i = 0; !rig.warnings.some((warning) => warning.includes('too many')); i++)
      await (await attempt(from(`10.0.${i % 200}.1`), `user${i}`)).succeed();
    await Promise.all([limiter.ban('ann', '1h'), limiter.unban('bob'), limiter.reset(['cy', '192.0.2.1'])]);
    await rig.server.start();
    await recovered(limiter);
    await limiter.close();

    const other = logins(rig, { redis: rig.server.admin, timeout: '20s' });
    const outcomes = ['ann', 'bob', 'cy'].map(async (name) => (await other.attempt(from('192.0.2.1'), name)).outcome);
    expect(await Promise.all(outcomes)).toEqual(['banned', 'allowed', 'allowed']);
  },
  URL_ONLY,
);

scenario(
  'a ban reaches Redis before the logins that were held ahead of it',
  async (rig) => {
    await rig.start(DURABLE);
    const { attempt, limiter } = logins(rig, { timeout: '20s' });
    await limiter.ready();
    await rig.server.kill();
    for (let i = 0; i < 100; i++) await (await attempt(from('192.0.2.1'), `user${i}`)).succeed();
    await limiter.ban('ann', '1h');
    const delivered = [];
    limiter.watchChanges(({ step }) => delivered.push(step));
    await rig.server.start();
    await recovered(limiter);
    await limiter.close();
    expect(delivered[0]).toBe('ban');
    expect(delivered.length).toBeGreaterThan(100);
  },
  URL_ONLY,
);

scenario(
  'a ban that an outage has no room for is rejected, and does not apply',
  async (rig) => {
    await rig.start();
    await rig.server.kill();
    const limiter = rig.limiter({ timeout: '100ms' });
    await limiter.consume('a');
    const unbans = async () => {
      for (let i = 0; i <= 100_000; i++) await limiter.unban(`client-${i}`);
    };
    await expect(unbans()).rejects.toMatchObject({ code: 'WEIR_STORE_UNAVAILABLE' });
    await expect(limiter.ban('ann', '1h')).rejects.toMatchObject({ code: 'WEIR_STORE_UNAVAILABLE' });
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true });
  },
  URL_ONLY,
);

describe('an outage begins 2.5 s after', () => {
  const RULE = { limit: 2, window: '1h' };
  const outcomeIn = async (rig, limiter, key) => {
    await sleep(2500);
    await rig.server.kill();
    const { outcome, degraded } = await limiter.consume(key);
    return degraded && outcome;
  };

  scenario('a ban, and a process that has not seen the client since refuses it', async (rig) => {
    await rig.start();
    const [limiter, operator] = [rig.limiter(RULE), rig.witness(RULE)];
    await operator.ban('earlier', '1h');
    await limiter.consume('Müller');
    await operator.ban('Müller', '30d');
    await operator.ban('bob', '30d', { rule: 'test' });
    expect(await outcomeIn(rig, limiter, 'Müller')).toBe('banned');
    for (const key of ['earlier', 'bob']) expect(await limiter.consume(key)).toMatchObject({ outcome: 'banned' });
    expect(await limiter.consume('cy')).toMatchObject({ outcome: 'allowed' });
  });

  describe.each([
    ['a ban', {}, (operator) => operator.ban('ann', '30d')],
    ['a lockout', { lockout: '30d' }, (operator) => inTurn(operator, 'ann', 3)],
    ['an earned ban', { window: '1s', ban: { after: 1, for: '30d' } }, (operator) => inTurn(operator, 'ann', 3)],
  ])('%s is lifted', (_, options, ban) => {
    for (const method of ['unban', 'reset', 'resetAll']) {
      scenario(
        `by ${method}, and a process that last saw it lets the client in`,
        async (rig) => {
          await rig.start();
          const operator = rig.witness({ ...RULE, ...options });
          await operator.override({ key: 'other', limit: 1 });
          await ban(operator);
          const limiter = rig.limiter({ ...RULE, ...options });
          expect(await limiter.consume('ann')).toMatchObject({ outcome: 'banned' });
          await operator[method]('ann');
          expect(await outcomeIn(rig, limiter, 'ann')).toBe('allowed');
        },
        URL_ONLY,
      );
    }
  });
});

describe.each([[[10, '1d']], [{ limit: 10, window: '1d', lockout: '1d' }]])(
  'strangers have spent a name under %j, and Redis goes down',
  (perName) => {
    scenario(
      'the owner gets in through a process that has not seen them, and guesses stay bounded',
      async (rig) => {
        await rig.start(DURABLE);
        const [first, second] = [rig.server.admin, rig.redis].map((redis) => logins(rig, { redis, perName }));
        const home = from('192.0.2.1');
        let stranger = 0;
        const guesses = async (count) => {
          let allowed = 0;
          for (let i = 0; i < count; i++)
            allowed += (await second.attempt(from(`10.0.0.${++stranger}`), 'ann')).allowed;
          return allowed;
        };
        await (await first.attempt(home, 'ann')).succeed();
        expect(await guesses(15)).toBe(10);
        await rig.server.kill();
        expect(await second.attempt(home, 'ann')).toMatchObject({ allowed: true, degraded: true });
        expect(await guesses(30)).toBe(9);
        await rig.server.start();
        await recovered(second.limiter, 'ann');
        expect([await guesses(1), await second.attempt(home, 'ann')]).toMatchObject([0, { allowed: true }]);
      },
      URL_ONLY,
    );
  },
);
