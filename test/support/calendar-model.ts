// Calendar periods the slow and obvious way: list the days around a time, and keep those on which a period starts.
// A "wall time" here is what a clock in the zone shows, written as if it were UTC.

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
/** A Monday, the first of a month, at midnight: where periods start when there is no anchor. */
const PLAIN_START = Date.UTC(2024, 0, 1);

const formats = new Map<string, Intl.DateTimeFormat>();

function wallTime(time: number, timeZone: string) {
  if (!formats.has(timeZone))
    formats.set(timeZone, new Intl.DateTimeFormat('sv', { timeZone, dateStyle: 'short', timeStyle: 'medium' }));
  return Date.parse(`${formats.get(timeZone).format(time).replace(' ', 'T')}Z`) + (time % 1000);
}

/** A wall time that comes twice is the first. One that the clocks skip is read by the offset from before the change. */
function instantOf(wall: number, timeZone: string) {
  const [before, after] = [wall - DAY, wall + DAY].map((near) => wall - (wallTime(near, timeZone) - near));
  return [before, after].find((time) => wallTime(time, timeZone) === wall) ?? before;
}

function startsPeriod(calendar: string, day: Date, anchor: Date) {
  if (calendar === 'day') return true;
  if (calendar === 'week') return day.getUTCDay() === anchor.getUTCDay();
  const isLastOfMonth = new Date(day.getTime() + DAY).getUTCDate() === 1;
  return day.getUTCDate() === anchor.getUTCDate() || (isLastOfMonth && day.getUTCDate() < anchor.getUTCDate());
}

/** When the period that holds `now` ends. `anchor` is in epoch ms. */
export function periodEnd({ calendar, anchor, timeZone = 'UTC' }, now: number) {
  const anchorWall = anchor === undefined ? PLAIN_START : wallTime(anchor, timeZone);
  for (let day = now - (now % DAY) - 2 * DAY; ; day += DAY) {
    if (!startsPeriod(calendar, new Date(day), new Date(anchorWall))) continue;
    const start = instantOf(day + (anchorWall % DAY), timeZone);
    if (start > now) return start;
  }
}
