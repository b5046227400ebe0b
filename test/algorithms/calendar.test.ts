import { onEveryStore } from '../support/stores';

onEveryStore((kit) => {
  test.each([
    ['day', undefined, '2030-01-07T15:00Z', '2030-01-08T00:00Z'],
    ['week', undefined, '2030-01-13T23:00Z', '2030-01-14T00:00Z'],
    ['week', undefined, '2030-01-14T00:00Z', '2030-01-21T00:00Z'],
    ['month', undefined, '2032-02-01T00:00Z', '2032-03-01T00:00Z'],
    ['month', 'Asia/Kolkata', '2030-12-31T18:00Z', '2030-12-31T18:30Z'],
    ['month', 'europe/paris', '2030-03-31T12:00Z', '2030-03-31T22:00Z'],
    ['day', 'America/New_York', '2030-03-10T05:00Z', '2030-03-11T04:00Z'],
    ['day', 'America/New_York', '2030-11-03T04:00Z', '2030-11-04T05:00Z'],
    // Clocks there skip midnight that day.
    ['day', 'America/Santiago', '2023-09-02T12:00Z', '2023-09-03T04:00Z'],
    // And there they go through it twice.
    ['day', 'America/Havana', '2023-11-04T12:00Z', '2023-11-05T04:00Z'],
  ])('a %s in %s, from %s, ends at %s', async (calendar, timeZone, from, end) => {
    const limiter = kit.limiter({ limit: 1, calendar, timeZone });
    kit.clock.now = Date.parse(from);
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true, resetMs: Date.parse(end) - Date.parse(from) });
    kit.clock.now = Date.parse(end) - 1;
    expect(await limiter.consume('ann')).toMatchObject({ allowed: false, retryAfterMs: 1 });
    kit.clock.advance(1);
    expect(await limiter.consume('ann')).toMatchObject({ allowed: true });
  });

  test('requests that the month refuses do not use up the day', async () => {
    const limiter = kit.limiter({
      rules: [
        { limit: 5, calendar: 'day' },
        { limit: 1e9, calendar: 'month', cost: 6e8 },
      ],
    });
    for (const _ of [1, 2, 3]) await limiter.consume('ann');
    expect((await limiter.peek('ann')).rules).toMatchObject([{ remaining: 4 }, { remaining: 4e8 }]);
  });

  test('a refund goes to the period that was charged, never to the next', async () => {
    const limiter = kit.limiter({ limit: 10, calendar: 'day' });
    const [early, late] = [await limiter.consume('ann', 5), await limiter.consume('ann', 5)];
    await early.settle(1);
    expect(await limiter.peek('ann')).toMatchObject({ remaining: 4 });
    kit.clock.advance(86_400_000);
    await limiter.consume('ann', 10);
    await late.settle(0);
    expect(await limiter.peek('ann')).toMatchObject({ remaining: 0 });
  });
});
