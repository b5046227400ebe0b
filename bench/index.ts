// npm run bench -- [section ...]
import { spawnSync } from 'node:child_process';
import { cpus } from 'node:os';
import { RedisServer, serverProgram } from '../test/support/redis-server';
import { cluster, headline, inProcess, redis } from './decisions';
import { expressCost } from './express-cost';
import { features } from './features';
import { memory, scale } from './memory';

/** The peers have a Redis of their own: a large script, as ours is, slows Lua's garbage collection for all others. */
const SECTIONS: Record<string, (server: RedisServer, peersServer: RedisServer) => Promise<void>> = {
  headline,
  redis,
  cluster,
  process: inProcess,
  express: expressCost,
  features,
  memory,
  scale,
};

async function main(asked: string[]): Promise<void> {
  const names = asked.includes('all') ? Object.keys(SECTIONS) : asked;
  const unknown = names.find((name) => !Object.hasOwn(SECTIONS, name));
  if (unknown)
    throw new Error(`There is no section "${unknown}". Use all, or any of: ${Object.keys(SECTIONS).join(', ')}.`);

  const version = spawnSync(serverProgram(), ['--version'], { encoding: 'utf8' }).stdout.split(' sha=')[0];
  console.log(`Node ${process.version}, ${version}, ${cpus().length} cores (${process.arch}, ${cpus()[0].model})`);
  const [server, peersServer] = [await RedisServer.start(), await RedisServer.start()];
  try {
    for (const name of names.length > 0 ? names : ['headline']) await SECTIONS[name](server, peersServer);
  } finally {
    await Promise.all([server.stop(), peersServer.stop()]);
  }
  if (names.length === 0)
    console.log(`\nMore with \`npm run bench -- all\`, or any of: ${Object.keys(SECTIONS).join(', ')}.`);
}

main(process.argv.slice(2)).catch((error: Error) => {
  console.error(error.message);
  process.exit(1);
});
