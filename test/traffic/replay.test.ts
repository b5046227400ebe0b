import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { weir } from '../cli/run';
import { ALGORITHMS, useLimiters, useRedis } from '../support/stores';
import { FOLDER, LOG, requests } from './requests';

const readme = readFileSync(join(FOLDER, 'README.md'), 'utf8');
const [, limit, window] = /at (\d+) requests per (\d+ seconds)/.exec(readme) as string[];
const table = [...readme.matchAll(/^\| ([a-z-]+) \| (\d+) \| (\d+) \|/gm)].map(([, algorithm, refused, clients]) => ({
  algorithm,
  refused: Number(refused),
  clientsRefused: Number(clients),
}));

function throughLimiter(kit) {
  test.each(table)('$algorithm refuses $refused, from $clientsRefused clients', async (row) => {
    kit.clock.now = requests[0].time;
    const limiter = kit.limiter({ limit, window, algorithm: row.algorithm });
    const refused: string[] = [];
    for (const { client, time } of requests) {
      kit.clock.now = time;
      const decision = await limiter.consume(client);
      if (decision.degraded) throw new Error('The store did not decide.');
      if (!decision.allowed) refused.push(client);
    }
    expect({ algorithm: row.algorithm, refused: refused.length, clientsRefused: new Set(refused).size }).toEqual(row);
  });
}

test('the table has a row for each algorithm', () => {
  expect(table.map((row) => row.algorithm)).toEqual(ALGORITHMS);
});

describe('in the process', () => throughLimiter(useLimiters()));

describe('on Redis', () => {
  const server = useRedis();
  throughLimiter(useLimiters(() => ({ redis: server.url, timeout: '10s' })));
});

test('weir replay gives the table', async () => {
  const { stdout } = await weir(['replay', LOG, '--limit', limit, '--window', window, '--json']);
  expect(JSON.parse(stdout)).toEqual({ requests: requests.length, skipped: 0, results: table });
});
