// Compiles src/algorithms to Lua, and joins it with the driver into the one script that Redis runs.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { compileSteps } from './lua/compiler';
import { minify, withoutComments } from './lua/minify';
import { unroll } from './lua/unroll';

const redisFolder = join(__dirname, '../src/stores/redis');
const compiled = compileSteps(join(__dirname, '../src/algorithms'));

const readLua = (name: string): string => withoutComments(readFileSync(join(redisFolder, `${name}.lua`), 'utf8'));

/** run.lua with steps.ts compiled into it. It takes its steps with the function named `stepper`. */
function runWith(stepper: string): string {
  const call = /^( *)(?:local (\w+) = )?(runStep|expiryOf)\(.*\)$/gm;
  return readLua('run').replace(call, (_, indent: string, target: string | undefined, name: string) => {
    const lua = (compiled.get(name === 'runStep' ? stepper : name) as string).trimEnd();
    return (target ? `local ${target}\n${lua.replace(/\bresult\b/g, target)}` : lua).replace(/^/gm, indent);
  });
}

const script = readLua('driver')
  .replace(/include_run\((\w+), (\w+)\)/g, (_, stepper: string, width: string) =>
    width === 'width' ? runWith(stepper).replaceAll('#checks', width) : unroll(runWith(stepper), Number(width)),
  )
  .replace("require('log')", () => `(function()\n${readLua('log')}end)()`);

writeFileSync(
  join(redisFolder, 'script.generated.ts'),
  `// Written by scripts/build-lua.ts.\nexport const SCRIPT: string = ${JSON.stringify(minify(script))};\n`,
);
