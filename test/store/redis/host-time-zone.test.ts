import { runScript } from '../../support/script';

test.concurrent.each([
  ['America/Los_Angeles', 'America/Havana', '2030-11-02T15:00Z', 13],
  ['America/Los_Angeles', 'Atlantic/Azores', '2030-10-26T15:00Z', 9],
  ['Europe/Berlin', 'America/Nuuk', '2030-03-30T15:00Z', 10],
  ['Europe/Berlin', 'America/Nuuk', '2030-10-26T15:00Z', 11],
  ['Australia/Sydney', 'America/Santiago', '2030-04-06T15:00Z', 13],
])('on a host in %s, the day in %s at %s has %i hours left', async (TZ, timeZone, time, hours) => {
  const body = `
    const limiter = createLimiter({ limit: 1, calendar: 'day', timeZone: '${timeZone}', clock: () => Date.parse('${time}') });
    console.log((await limiter.consume('a')).resetMs / 3_600_000);`;
  expect(await runScript(body, { TZ })).toEqual({ code: 0, stdout: `${hours}\n`, stderr: '' });
});
