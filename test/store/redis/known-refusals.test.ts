import { admitted, useLimiters, useRedis } from '../../support/stores';

const server = useRedis();
const kit = useLimiters(() => ({ redis: server.url, timeout: '10s' }));

test("a log's refusal is not reused once its oldest entry has left", async () => {
  const limiter = kit.limiter({ algorithm: 'sliding-log', limit: 4, window: '500ms' });
  await limiter.consume('ann', 2);
  kit.clock.advance(400);
  expect(await admitted(limiter, 'ann', 3)).toBe(2);
  kit.clock.advance(100);
  expect(await limiter.consume('ann', 2)).toMatchObject({ allowed: true });
});

test('a refund by one client ends the refusal of another under a rule that they share', async () => {
  const limiter = kit.limiter({ rules: [{ limit: 5 }, { limit: 1, key: () => 'all' }] });
  const decision = await limiter.consume('ann');
  expect(await limiter.consume('bob')).toMatchObject({ allowed: false });
  await decision.settle(0);
  expect(await limiter.consume('bob')).toMatchObject({ allowed: true });
});

test('a refusal is not reused after the clock has stepped back', async () => {
  const limiter = kit.limiter({ limit: 1 });
  await admitted(limiter, 'ann', 2);
  const before = await server.scriptCalls();
  await limiter.consume('ann');
  expect(await server.scriptCalls()).toBe(before);
  kit.clock.advance(-1);
  await limiter.consume('ann');
  expect(await server.scriptCalls()).toBe(before + 1);
});

test("another rule's refusal reports a log as it stands once its oldest entry has left", async () => {
  const limiter = kit.limiter({ rules: [{ algorithm: 'sliding-log', limit: 9, window: '500ms' }, { limit: 4 }] });
  await limiter.consume('ann', 3);
  kit.clock.advance(400);
  expect(await admitted(limiter, 'ann', 2)).toBe(1);
  kit.clock.advance(100);
  expect(await limiter.consume('ann')).toMatchObject({ allowed: false, rules: [{ remaining: 8 }, { remaining: 0 }] });
});
