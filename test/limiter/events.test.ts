import { onEveryStore, useLimiters, useRedis } from '../support/stores';
import { until } from '../support/until';

function record(limiter, events = ['allowed', 'refused', 'shadow', 'banned']) {
  const heard = [];
  for (const event of events) limiter.on(event, () => heard.push(event));
  return heard;
}

onEveryStore((kit) => {
  test('each decision is one event, and a peek is none', async () => {
    const limiter = kit.limiter({ limit: 1, ban: { after: 2, for: '1m' } });
    const heard = record(limiter);
    for (let i = 0; i < 4; i++) await limiter.consume('a');
    await limiter.peek('a');
    expect(heard).toEqual(['allowed', 'refused', 'banned', 'banned']);
  });

  test('a shadow rule that would refuse is an event of its own', async () => {
    const limiter = kit.limiter({ limit: 1, shadow: true });
    const heard = record(limiter);
    await limiter.consume('a');
    expect((await limiter.consume('a')).allowed).toBe(true);
    expect(heard).toEqual(['allowed', 'shadow']);
  });

  test('a listener is given the decision, until it is removed', async () => {
    const limiter = kit.limiter();
    const listener = jest.fn();
    limiter.on('allowed', listener);
    const decision = await limiter.consume('a');
    limiter.off('allowed', listener);
    await limiter.consume('a');
    expect(listener.mock.calls).toEqual([[decision]]);
  });

  test.each([
    ['throws', () => JSON.parse('{')],
    ['rejects', () => Promise.reject(new Error('broken'))],
  ])('a listener that %s harms neither the request nor the next listener, and is reported once', async (_, broken) => {
    const limiter = kit.limiter().on('allowed', broken);
    const heard = record(limiter);
    expect((await limiter.consume('a')).allowed).toBe(true);
    expect((await limiter.consume('a')).allowed).toBe(true);
    expect(heard).toEqual(['allowed', 'allowed']);
    await until(() => kit.warnings.length);
    expect(kit.warnings).toEqual([expect.stringContaining("a listener for 'allowed' failed")]);
  });

  test('a ban by hand needs no `ban` option, ends on time, and leaves usage alone', async () => {
    const limiter = kit.limiter({ limit: 5, window: '1h' });
    await limiter.consume('a', 2);
    await limiter.ban('a', '10m');
    expect(await limiter.consume('a')).toMatchObject({ outcome: 'banned', retryAfterMs: 600_000 });
    kit.clock.advance(600_000);
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, remaining: 2 });
    await limiter.ban('a', '10m');
    await limiter.unban('a');
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, remaining: 1 });
  });
});

describe('an outage', () => {
  const server = useRedis();
  const kit = useLimiters(() => ({ redis: server.url, timeout: '1s' }));

  test('is one storeDown and one storeUp', async () => {
    const limiter = kit.limiter({ onStoreError: 'deny' });
    await limiter.consume('a');
    const heard = record(limiter, ['storeDown', 'storeUp', 'refused']);
    await server.kill();
    await limiter.consume('a');
    await limiter.consume('a');
    await server.start();
    await until(() => !limiter.degraded);
    expect(heard).toEqual(['storeDown', 'refused', 'refused', 'storeUp']);
  });

  test('an unknown event is an error that lists the known ones', () => {
    expect(() => kit.limiter().on('blocked' as never, () => {})).toThrow(/'blocked'.*'refused'/);
  });
});
