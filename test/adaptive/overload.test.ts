import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { notInUnitRun } from '../support/unit-run';
import { until } from '../support/until';

notInUnitRun();

const ROOT = join(__dirname, '../..');

const SERVER = `
  const { scaleWithLoad, shedLoad } = require('express-weir/adaptive');
  const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  const limit = scaleWithLoad(100);
  const app = require('express')();
  app.get('/limit', (req, res) => res.json(limit(req)));
  app.use(shedLoad({ priority: (req) => req.query.priority }));
  app.get('/work', (req, res) => res.json(block(Number(req.query.ms))));
  block(1000);
  const server = app.listen(0, '127.0.0.1', () => console.log(String(server.address().port)));
`;

// The servers wait without using the CPU, so they do not slow each other.
test.concurrent.each([
  ['connections that are open', true],
  ['a queue of new connections', false],
])('a real server sheds a backlog on %s, and recovers', async (_kind, keepAlive) => {
  const server = spawn(process.execPath, ['-e', SERVER], { cwd: ROOT, stdio: ['ignore', 'pipe', 'inherit'] });
  const agent = new Agent({ keepAlive });
  try {
    const port = Number(await once(server.stdout, 'data'));
    const ask = (path) =>
      new Promise((resolve, reject) => {
        get({ host: '127.0.0.1', port, path, agent }, async (res) =>
          resolve({ status: res.statusCode, body: (await res.toArray()).join('') }),
        ).on('error', reject);
      });
    const work = async (priority, ms) => (await ask(`/work?priority=${priority}&ms=${ms}`)).status;
    expect(await work('low', 0)).toBe(200);

    const priorities = Array.from({ length: 150 }, (_, index) => (index % 10 === 9 ? 'critical' : 'normal'));
    if (keepAlive) await Promise.all(priorities.map(() => work('critical', 0)));
    const statuses = await Promise.all(priorities.map((priority) => work(priority, 20)));
    const statusesOf = (priority) => new Set(statuses.filter((_, index) => priorities[index] === priority));
    expect(statusesOf('critical')).toEqual(new Set([200]));
    expect(statusesOf('normal')).toContain(503);
    expect(Number((await ask('/limit')).body)).toBeLessThan(100);

    await until(async () => (await ask('/limit')).body === '100', 30_000);
    expect([await work('low', 0), await work('normal', 0)]).toEqual([200, 200]);
  } finally {
    agent.destroy();
    server.kill('SIGKILL');
  }
});

test('nothing keeps the process alive', async () => {
  const script = `
    const { learnedLimit, scaleWithLoad, shedLoad } = require('express-weir/adaptive');
    shedLoad();
    learnedLimit(5);
    console.log(String(scaleWithLoad(5)()));
  `;
  const { stdout } = await promisify(execFile)(process.execPath, ['-e', script], { cwd: ROOT, timeout: 30_000 });
  expect(stdout).toBe('5\n');
});
