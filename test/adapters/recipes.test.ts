// Each recipe of docs/frameworks.md, as it is written there, in a process of its own and on the built package.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from 'esbuild';
import { run } from '../package/project';
import { useRedis } from '../support/stores';

const root = join(__dirname, '../..');
const page = readFileSync(join(root, 'docs/frameworks.md'), 'utf8');
const server = useRedis();
// Inside the package, so that they find it by its name.
const folder = mkdtempSync(join(root, '.examples-'));
afterAll(() => rmSync(folder, { recursive: true }));

const PRELUDE = `
  import { once } from 'node:events';
  const app = (_req, res) => res.end();
  const listen = async (server) => {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return '127.0.0.1:' + server.address().port;
  };
  const statusAt = (host, path) => async () => (await fetch('http://' + host + path)).status;`;

/** `setUp` defines `visit`, which resolves to a status. The result says how many visits had each. */
async function tally(heading, setUp, visits) {
  const [, recipe] = /```ts\n(.*?)^```/ms.exec(page.slice(page.indexOf(`\n## ${heading}\n`)));
  const visiting = `
    const seen = {};
    for (let n = 0; n < ${visits}; n++) {
      const status = await visit();
      seen[status] = (seen[status] ?? 0) + 1;
    }
    console.log(JSON.stringify(seen));
    process.exit();`;
  const tsconfigRaw = { compilerOptions: { experimentalDecorators: true } };
  const file = `${heading.replace(/\W/g, '-')}.mjs`;
  writeFileSync(
    join(folder, file),
    transformSync(PRELUDE + recipe + setUp + visiting, { loader: 'ts', tsconfigRaw }).code,
  );
  return JSON.parse(await run(folder, process.execPath, [file], { REDIS_URL: server.url }));
}

test.each([
  ['Fastify', 5, 200, `await fastify.ready(); const visit = statusAt(await listen(fastify.server), '/search');`],
  [
    'Hono',
    100,
    200,
    `import { createAdaptorServer } from '@hono/node-server';
     const visit = statusAt(await listen(createAdaptorServer(hono)), '/');`,
  ],
  [
    'Next',
    100,
    200,
    `const headers = () => ({ 'x-forwarded-for': Math.random() + ', 203.0.113.7' });
     const visit = async () => (await GET(new Request('http://localhost/api/search', { headers: headers() }))).status;`,
  ],
  [
    'NestJS',
    5,
    404,
    `import { NestFactory } from '@nestjs/core';
     const nest = await (await NestFactory.create(LimitsModule, { logger: false })).init();
     const visit = statusAt(await listen(nest.getHttpServer()), '/search');`,
  ],
  [
    'A WebSocket handshake',
    5,
    101,
    `import { WebSocket } from 'ws';
     sockets.on('connection', (ws) => ws.send('101'));
     const host = await listen(server);
     const visit = () => new Promise((resolve) => {
       new WebSocket('ws://' + host).on('message', resolve).on('unexpected-response', (_, res) => resolve(res.statusCode));
     });`,
  ],
  [
    'AWS Lambda',
    100,
    200,
    `let device = 0;
     const event = () => ({ requestContext: { http: { sourceIp: '2001:db8::' + ++device } } });
     const visit = async () => (await handler(event())).statusCode;`,
  ],
])('%s admits %i and refuses the rest', async (heading, limit, status, setUp) => {
  expect(await tally(heading, setUp, limit + 2)).toEqual({ [status]: limit, 429: 2 });
});
