import { join } from 'node:path';
import { runScript } from './script';

/** Runs a script whose time passes `speed` times as fast, with `sleep` in scope, and parses the JSON that it prints. */
export async function runFast(speed: number, body: string) {
  const { stdout, ...rest } = await runScript(
    `const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms)); ${body}`,
    { SPEED: speed, NODE_OPTIONS: `--require ${JSON.stringify(join(__dirname, 'fast-time.js'))}` },
  );
  expect(rest).toEqual({ code: 0, stderr: '' });
  return JSON.parse(stdout);
}
