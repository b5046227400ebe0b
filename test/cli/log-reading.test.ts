import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { DiskSort } from 'express-weir/cli/replay/disk-sort';
import { linesOf } from 'express-weir/cli/replay/lines';
import { LogFormat } from 'express-weir/cli/replay/log-format';
import { Progress } from 'express-weir/cli/replay/progress';
import { parseStamp } from 'express-weir/cli/replay/stamp';
import fc from 'fast-check';

const SEEDED = { seed: 20300107, numRuns: 500 };
const STAMP = '[10/Oct/2030:13:55:36 +0000]';
const TIME = Date.UTC(2030, 9, 10, 13, 55, 36);
const REST = '"GET / HTTP/1.1" 200 512';

describe('a line', () => {
  const format = new LogFormat(56);

  test.each([
    ['common', `192.0.2.1 - - ${STAMP} ${REST}`],
    [
      'combined',
      `192.0.2.1 ident ann ${STAMP} ${REST} "https://example.com/" "curl [1/Jan/2020:00:00:00 +0000] \\"8\\""`,
    ],
    ["nginx's main", `192.0.2.1 - - ${STAMP} ${REST} "-" "curl" "203.0.113.9"`],
    ["Apache's vhost_combined", `example.com:443 192.0.2.1 - - ${STAMP} ${REST} "-" "-"`],
    ['a virtual host that is an address', `10.0.0.1:80 192.0.2.1 - - ${STAMP} ${REST}`],
    ['a prefix from docker compose', `web-1  | 192.0.2.1 - - ${STAMP} ${REST}`],
    ['a chain of proxies', `203.0.113.9, 192.0.2.1 - - ${STAMP} ${REST}`],
    ['a user whose name has spaces', `192.0.2.1 - 203.0.113.9 - x ${STAMP} ${REST}`],
    ['morgan on a dual-stack socket', `::ffff:192.0.2.1 - - ${STAMP} "GET /"a" HTTP/1.1" - -`],
    ["morgan's web date", `192.0.2.1 - - [Thu, 10 Oct 2030 13:55:36 GMT] ${REST}`],
    ["morgan's ISO date", `192.0.2.1 - - [2030-10-10T13:55:36.000Z] ${REST}`],
    ['another time zone', `192.0.2.1 - - [11/Oct/2030:00:25:36 +1030] ${REST}`],
    ['a request that was no HTTP', `192.0.2.1 - - ${STAMP} "\\x16\\x03" 400 0`],
    ['a BOM from a joined file, and tabs', `\ufeff192.0.2.1\t-\t-\t${STAMP}\t"-"\t408\t-`],
  ])('is read: %s', (_, line) => {
    expect(format.read(line)).toEqual({ client: '192.0.2.1', time: TIME });
  });

  test.each([
    ['2001:DB8:0:1ff::1', '2001:db8:0:100::/56'],
    ['[2001:db8:0:100::2]:443', '2001:db8:0:100::/56'],
    ['Crawler.Example.com', 'crawler.example.com'],
  ])('from %s is the client %s', (host, client) => {
    expect(format.read(`${host} - - ${STAMP} ${REST}`)?.client).toBe(client);
  });

  test.each([
    `- - - ${STAMP} ${REST}`,
    `192.0.2.256 - - ${STAMP} ${REST}`,
    `192.0.2.1 - - ${STAMP} "GET /cut-sh`,
    `192.0.2.1 - - [31/Feb/2030:13:55:36 +0000] ${REST}`,
    `192.0.2.1 - - [10/Okt/2030:13:55:36 +0000] ${REST}`,
    `192.0.2.1 - - [10/Oct/2030:24:55:36 +0000] ${REST}`,
    `192.0.2.1 - - [10/Oct/2030:13:55:36] ${REST}`,
    '192.0.2.1 - GET / HTTP/1.1 200 512 - 1.2 ms',
  ])('is not read: %s', (line) => {
    expect(format.read(line)).toBeUndefined();
  });

  test('that is damaged gives nothing, or a request that can be sorted', () => {
    const line = `2001:db8::1 - - ${STAMP} ${REST}`;
    const damage = fc.tuple(fc.nat(line.length), fc.nat(5), fc.oneof(fc.string(), fc.string({ unit: 'binary' })));
    fc.assert(
      fc.property(damage, ([at, removed, added]) => {
        const request = format.read(line.slice(0, at) + added + line.slice(at + removed));
        if (request) expect(`${request.client} ${request.time}`).toMatch(/^[!-~]+ \d{1,13}$/);
      }),
      { ...SEEDED, numRuns: 5000 },
    );
  });
});

test('a stamp in any form and zone gives its instant', () => {
  const instants = fc.integer({ min: 86_400_000, max: Date.UTC(2199, 0) });
  fc.assert(
    fc.property(instants, fc.integer({ min: -720, max: 840 }), (time, zoneMinutes) => {
      const local = new Date(time + zoneMinutes * 60_000);
      const zone = (zoneMinutes < 0 ? '-' : '+') + new Date(Math.abs(zoneMinutes) * 60_000).toISOString().slice(11, 16);
      const [, day, month, year, clock] = local.toUTCString().split(' ');
      expect(parseStamp(`${day}/${month}/${year}:${clock} ${zone.replace(':', '')}`)).toBe(time - (time % 1000));
      expect(parseStamp(new Date(time).toUTCString())).toBe(time - (time % 1000));
      expect(parseStamp(local.toISOString().replace('Z', zone))).toBe(time);
    }),
    SEEDED,
  );
});

describe('lines', () => {
  async function read(bytes, chunkSize) {
    const chunks = Array.from({ length: Math.ceil(bytes.length / chunkSize) }, (_, i) =>
      bytes.subarray(i * chunkSize, (i + 1) * chunkSize),
    );
    const lines: string[] = [];
    for await (const batch of linesOf(Readable.from(chunks))) lines.push(...batch);
    return lines;
  }

  test('are the same whatever their ends, the chunks, a BOM or gzip', async () => {
    const texts = fc.array(fc.string({ unit: fc.constantFrom('a', ' ', 'é', '😀') }), { minLength: 1 });
    const saving = fc.tuple(fc.constantFrom('\n', '\r\n', '\r'), fc.constantFrom('', '\ufeff'), fc.boolean());
    await fc.assert(
      fc.asyncProperty(texts, saving, fc.integer({ min: 1, max: 20 }), async (lines, [end, bom, zipped], size) => {
        const bytes = Buffer.from(bom + lines.join(end));
        expect(await read(zipped ? gzipSync(bytes) : bytes, size)).toEqual(lines);
      }),
      SEEDED,
    );
  });

  test('that never end are cut short', async () => {
    const [long, next] = await read(Buffer.from(`${'x'.repeat(5e6)}\nnext`), 65_536);
    expect([long.length, next]).toEqual([131_072, 'next']);
  });
});

test('a sort on disk agrees with one in memory, each time it is read', () => {
  const line = fc.tuple(fc.string(), fc.constantFrom(1, 1, 3000)).map(([text, times]) => text.repeat(times));
  fc.assert(
    fc.property(fc.array(line, { maxLength: 40, size: 'max' }), fc.integer({ min: 1, max: 9 }), (lines, room) => {
      const sort = new DiskSort(room);
      for (const text of lines) sort.add(text);
      const readings = [[...sort.sorted()], [...sort.sorted()]];
      sort.close();
      expect(readings).toEqual([lines.toSorted(), lines.toSorted()]);
    }),
    { ...SEEDED, numRuns: 100 },
  );
});

test.each([
  [true, ['\r\x1b[KReading: 12,000 requests', '\r\x1b[K']],
  [false, []],
])('progress, where isTTY is %s', (isTTY, expected) => {
  const written: unknown[] = [];
  const progress = new Progress({ isTTY, write: (text) => written.push(text) > 0 });
  progress.show('Reading', 12_000);
  progress.clear();
  expect(written).toEqual(expected);
});
