const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];

const CLOCK = String.raw`(?<hour>[01]\d|2[0-3]):(?<minute>[0-5]\d):(?<second>[0-5]\d|60)(?<fraction>[.,]\d+)?`;
const ZONE = String.raw`(?:Z|GMT|UTC|(?<sign>[+-])(?<zoneHours>[01]\d)(?::?(?<zoneMinutes>[0-5]\d))?(?: [a-z]{3,5})?)`;
const YEAR = String.raw`(?<year>19[7-9]\d|2[01]\d\d)`;

/** `10/Oct/2030:13:55:36 -0700`, and morgan's other two: `Thu, 10 Oct 2030 20:55:36 GMT` and ISO 8601. */
const FORMS = [
  String.raw`(?<day>\d\d?)/(?<month>[a-z]{3})/${YEAR}:`,
  String.raw`[a-z]{3}, (?<day>\d\d?) (?<month>[a-z]{3}) ${YEAR} `,
  String.raw`${YEAR}[-/](?<month>\d\d)[-/](?<day>\d\d)[T ]`,
].map((date) => new RegExp(String.raw`^${date}${CLOCK}\s*${ZONE}$`, 'i'));

/** Seconds, milliseconds, microseconds or nanoseconds since 1970, from 2001 to 2286: the digits tell which. */
const EPOCH = /^(\d{10}(?:\d{3}){0,3})(?:\.(\d+))?$/;
const RECENT_STAMPS = 256;

/** Neighbouring lines have few stamps between them. */
const recentTimes = new Map<string, number | undefined>();

function timeOf(parts: Record<string, string | undefined>): number | undefined {
  const { year, month = '', day, hour, minute, second, fraction, sign, zoneHours = 0, zoneMinutes = 0 } = parts;
  const monthIndex = month.length === 2 ? Number(month) - 1 : MONTHS.indexOf(month.toLowerCase());
  const midnight = Date.UTC(Number(year), monthIndex, Number(day));
  if (new Date(midnight).getUTCMonth() !== monthIndex) return undefined;
  const zone = (sign === '-' ? -1 : 1) * (Number(zoneHours) * 60 + Number(zoneMinutes));
  const seconds = (Number(hour) * 60 + Number(minute) - zone) * 60 + Number(second);
  const time = midnight + seconds * 1000 + (fraction ? Number(fraction.slice(1, 4).padEnd(3, '0')) : 0);
  return time >= 0 ? time : undefined;
}

function instantOf(stamp: string): number | undefined {
  for (const form of FORMS) {
    const parts = form.exec(stamp)?.groups;
    if (parts) return timeOf(parts);
  }
  return undefined;
}

/** A date, time and zone in epoch milliseconds. Not `Date.parse`, which finds a date in almost anything. */
export function parseStamp(stamp: string): number | undefined {
  let time = recentTimes.get(stamp);
  if (time === undefined) {
    if (recentTimes.size >= RECENT_STAMPS) recentTimes.clear();
    time = instantOf(stamp);
    recentTimes.set(stamp, time);
  }
  return time;
}

/** As `parseStamp`, but it also takes a number since 1970, and reads a time with no zone as UTC. */
export function parseTime(text: string): number | undefined {
  const [, whole, fraction = ''] = EPOCH.exec(text) ?? [];
  if (whole) return Number((whole + fraction).padEnd(13, '0').slice(0, 13));
  const stamp = text.replace(/^\[|\]$/g, '');
  return parseStamp(/:\d\d:\d\d(?:[.,]\d+)?$/.test(stamp) ? `${stamp}Z` : stamp);
}
