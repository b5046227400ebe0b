import { readdirSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { ALGORITHMS, START, useLimiters, useRedis } from '../support/stores';
import { useFolder, weirInProcess as weir, weir as weirAsChild } from './run';

const folder = useFolder();
const kit = useLimiters();

function lineOf([client, second]) {
  const [, day, month, year, clock] = new Date(START + second * 1000).toUTCString().split(' ');
  return `${client} - - [${day}/${month}/${year}:${clock} +0000] "GET / HTTP/1.1" 200 5 "-" "curl"\n`;
}

const logOf = (requests) => requests.map(lineOf).join('');

/** In no order, from 20 clients of which the first are the busiest. */
const REQUESTS = fc
  .sample(fc.tuple(fc.noBias(fc.nat(399)), fc.noBias(fc.nat(90))), { seed: 7, numRuns: 600 })
  .map(([draw, second]) => [`192.0.2.${19 - Math.floor(Math.sqrt(draw))}`, second] as const);
const LOG = logOf(REQUESTS);
const LIMIT = ['--limit', '5', '--window', '10s'];

async function replay(args, input: string | Buffer = '', env = {}, runner = weir) {
  const { code, stdout, stderr } = await runner(['replay', ...args, '--json'], { input, env });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return JSON.parse(stdout);
}

/** The clients of the requests that a real limiter refuses. */
async function refusedBy(algorithm, limit) {
  const limiter = kit.limiter({ algorithm, limit, window: '10s' });
  const refused: string[] = [];
  for (const [client, second] of REQUESTS.toSorted((one, other) => one[1] - other[1])) {
    kit.clock.now = START + second * 1000;
    if (!(await limiter.consume(client)).allowed) refused.push(client);
  }
  return refused;
}

async function resultOf(algorithm, limit) {
  const refused = await refusedBy(algorithm, limit);
  return { algorithm, refused: refused.length, clientsRefused: new Set(refused).size };
}

describe('gives the answers of a real limiter', () => {
  const expected = { requests: 600, skipped: 0, results: [] as object[] };
  beforeEach(async () => {
    expected.results = [];
    for (const algorithm of ALGORITHMS) expected.results.push(await resultOf(algorithm, 5));
  });

  const halves = [logOf(REQUESTS.slice(300)), logOf(REQUESTS.slice(0, 300))];
  test.each([
    ['from a file', () => [[folder.write(LOG)]]],
    ['from -', () => [['-'], LOG]],
    ['from standard input', () => [[], LOG]],
    ['from a gzipped file of any name', () => [[folder.write(gzipSync(LOG))]]],
    ['from joined gzip files on standard input', () => [['-'], Buffer.concat(halves.map((half) => gzipSync(half)))]],
    ['from several files', () => [[folder.write(halves[0]), folder.write(gzipSync(halves[1]))]]],
    ['with a BOM, CRLF and blank lines', () => [[], `\ufeff${LOG.replaceAll('\n', '\r\n \r\n').trimEnd()}`]],
  ])('%s', async (_, source) => {
    const [logs, input] = source();
    expect(await replay([...logs, ...LIMIT], input)).toEqual(expected);
  });

  test('for one algorithm, with values as people type them', async () => {
    const { results } = await replay(['--limit= 5', '--window', '10', '--algorithm', 'Token-Bucket'], LOG);
    expect(results).toEqual([expected.results[3]]);
  });
});

test('a reversed log that does not fit in memory gives the right answer, and leaves no file', async () => {
  const requests = Array.from({ length: 210_000 }, (_, i) => [`192.0.2.${i % 3}`, Math.floor(i / 3)]).reverse();
  const log = folder.write(logOf(requests));
  const before = readdirSync(folder.path);
  const args = [log, ...LIMIT, '--algorithm', 'fixed-window'];
  const { results } = await replay(args, '', { TMPDIR: folder.path }, weirAsChild);
  expect(results).toEqual([{ algorithm: 'fixed-window', refused: 105_000, clientsRefused: 3 }]);
  expect(readdirSync(folder.path)).toEqual(before);

  const noRoom = await weirAsChild(['replay', log, ...LIMIT], { env: { TMPDIR: `${folder.path}/missing` } });
  expect(noRoom).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('Set TMPDIR') });
});

test('IPv6 clients are subnets, as in the middleware', async () => {
  const log = logOf(['2001:db8::1', '2001:db8:0:ff::2', '192.0.2.1', '::ffff:192.0.2.1'].map((client) => [client, 0]));
  expect((await replay(['--limit', '1'], log)).results[0].refused).toBe(2);
  expect((await replay(['--limit', '1', '--ipv6-subnet', '64'], log)).results[0].refused).toBe(1);
});

test('lists the clients most affected', async () => {
  const log = logOf([...Array(4).fill(['192.0.2.1', 0]), ...Array(9).fill(['192.0.2.2', 0]), ['192.0.2.3', 0]]);
  const args = ['--limit', '2', '--algorithm', 'sliding-log'];
  expect((await weir(['replay', ...args], { input: log })).stdout).toBe(
    `14 requests from 3 clients.
Format: common or combined log format.

At 2 requests per minute:
algorithm    limit  refused   share  clients refused   share
sliding-log      2        9   64.3%                2   66.7%

Refusals of the clients most affected:
client     requests  sliding-log
192.0.2.2         9            7
192.0.2.1         4            2
`,
  );
  expect((await replay([...args, '--top', '1'], log)).mostAffected).toEqual([
    { client: '192.0.2.2', requests: 9, refused: { 'sliding-log': 7 } },
  ]);
});

test.each([
  [[], 0],
  [['100%'], 0],
  [['90%'], 2],
  [['0.7'], 6],
  [['55'], 9],
])('--suggest %j finds the lowest limit that touches at most %i of 20 clients', async (share, most) => {
  const { suggestions } = await replay(['--window', '10s', '--suggest', ...share], LOG);
  expect(suggestions.map(({ algorithm }) => algorithm)).toEqual(ALGORITHMS);
  for (const { limit, ...result } of suggestions) {
    expect(result).toEqual(await resultOf(result.algorithm, limit));
    expect(result.clientsRefused).toBeLessThanOrEqual(most);
    expect((await resultOf(result.algorithm, limit - 1)).clientsRefused).toBeGreaterThan(most);
  }
});

test('says which format and fields each log was read in', async () => {
  const w3c = folder.write('#Fields: date time c-ip\n2030-10-10 13:55:36 192.0.2.1\n2030-10-10 13:55:37 192.0.2.1\n');
  const lines = folder.write('{"ip":"10.0.0.5","xff":"192.0.2.1","ts":1917870938}\n2030-10-10 13:55:39 192.0.2.1\n');
  const { stdout, stderr } = await weir(['replay', w3c, lines, ...LIMIT]);
  expect(stdout.split('\n', 3)).toEqual([
    '3 requests from 1 client; 1 line skipped.',
    'Format: W3C (CloudFront, IIS); 2 requests, client from c-ip, time from time.',
    'Format: JSON lines; 1 request, client from ip, time from ts, X-Forwarded-For used for 1 request.',
  ]);
  expect(stderr).toContain(`line 2 of ${lines}`);
});

test('takes the names of the fields', async () => {
  const log = '{"at":1917870936,"user":{"id":"ann"}}\n'.repeat(7);
  expect(await replay([...LIMIT, '--client-field', '.user.id', '--time-field', 'at', '--top', '1'], log)).toMatchObject(
    {
      formats: [{ name: 'json', requests: 7, clientField: 'user.id', timeField: 'at' }],
      mostAffected: [{ client: 'ann', refused: { 'fixed-window': 2 } }],
    },
  );
});

test('counts unreadable lines, and shows the first as text', async () => {
  const input = `${lineOf(REQUESTS[0])}\nbad \x1b[2J line\nworse\n`;
  const { code, stdout, stderr } = await weir(['replay', '--json', ...LIMIT], { input });
  expect([code, JSON.parse(stdout)]).toMatchObject([0, { requests: 1, skipped: 2 }]);
  expect(stderr).toBe('weir: skipped 2 unreadable lines. The first is line 3 of standard input: bad \\u001b[2J line\n');
});

test.each([
  [LIMIT, 'GET / 200 5 - 1.2 ms\n', 1, /common or combined log format.*line 1 of standard input: GET/],
  [LIMIT, '', 1, /common or combined log format.*empty/],
  [LIMIT, '{"who":"192.0.2.1","time":1917870936}', 1, /holds the client. Name it with --client-field/],
  [LIMIT, '{"ip":"192.0.2.1","when":1917870936}', 1, /holds the time. Name it with --time-field/],
  [[...LIMIT, '--client-field', 'who'], '{"ip":"192.0.2.1","time":1917870936}', 1, /who \(--client-field\) holds no/],
  [[...LIMIT, '--client-field', 'who'], LOG, 1, /are for JSON lines and W3C logs/],
  [[...LIMIT, '--format', 'alb'], LOG, 1, /only headers, other messages, or formats that --format leaves out/],
  [LIMIT, '[\n  {\n    "ip": "192.0.2.1"\n  }\n]', 1, /one object a line/],
  [LIMIT, gzipSync(LOG).subarray(0, 500), 1, /gzip data is damaged/],
  [['missing.log', ...LIMIT], '', 1, /cannot read missing.log: no such file/],
  [[], LOG, 2, /give a --limit to try, or --suggest/],
  [['--limit', '1.5'], LOG, 2, /`--limit` is '1.5': use a whole number/],
  [['--limit', '5', '--window', 'soon'], LOG, 2, /`--window` is 'soon'/],
  [['--limit', '5', '--algorithm', 'gcra'], LOG, 2, /use one of 'fixed-window'/],
  [['--suggest', '101'], LOG, 2, /`--suggest` is '101'/],
  [['--suggest', 'access.log'], LOG, 2, /name the log before this option/],
])('says what is wrong with %j', async (args, input, code, message) => {
  expect(await weir(['replay', ...args], { input })).toEqual({
    code,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
});

describe('with REDIS_URL set', () => {
  const server = useRedis();

  test('it does not connect', async () => {
    const connections = async () => /total_connections_received:(\d+)/.exec(await server.admin.info('stats'))?.[1];
    const before = await connections();
    expect((await replay(LIMIT, LOG, { REDIS_URL: server.url }, weirAsChild)).requests).toBe(600);
    expect(Number(await connections())).toBe(Number(before));
  });
});
