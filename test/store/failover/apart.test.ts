import { admitted, onEveryStore } from '../../support/stores';

// On a Cluster, Ann's count and her organisation's are in different slots. The answers must be those of one Redis.
onEveryStore((kit) => {
  const limiterWith = (org, user = {}, more = {}) =>
    kit.limiter({
      rules: [
        { name: 'org', limit: 50, key: () => 'acme', ...org },
        { name: 'user', limit: 5, ...user },
      ],
      ...more,
    });

  test.each([{}, { lockout: '1m' }])("a user's refused burst does not lock out the organisation: %j", async (user) => {
    const limiter = limiterWith({ lockout: '1h' }, user);
    expect(await admitted(limiter, 'ann', 60)).toBe(5);
    expect(await limiter.consume('bob')).toMatchObject({ allowed: true, rules: [{ used: 6 }, { used: 1 }] });
  });

  test('nor does it earn another user a ban', async () => {
    const limiter = limiterWith({}, {}, { key: (user) => user, ban: { after: 1, for: '1h' } });
    const [, bob] = await Promise.all([admitted(limiter, 'ann', 60), limiter.consume('bob')]);
    expect(bob).toMatchObject({ allowed: true });
    expect(await limiter.bans()).toMatchObject([{ key: 'ann' }]);
  });

  test("nor does it set off the organisation's alert", async () => {
    const limiter = limiterWith({ calendar: 'month', alerts: [0.8] });
    const events = [];
    limiter.on('threshold', (event) => events.push(event));
    const [, bob] = await Promise.all([admitted(limiter, 'ann', 45), limiter.consume('bob')]);
    expect(bob.rules[0].used).toBeLessThanOrEqual(6);
    expect(events).toEqual([]);
  });

  test('a lockout starts though another rule refuses the same request', async () => {
    const limiter = limiterWith({ limit: 5, lockout: '1h' });
    await limiter.consume('ann', 5);
    expect(await limiter.consume('ann')).toMatchObject({ outcome: 'banned', retryAfterMs: 3_600_000 });
  });
});
