// Compiles src/algorithms to Lua, and joins it with the driver into the one script that Redis runs.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { compileSteps } from './lua/compiler';
import { inLocals } from './lua/in-locals';

const redisFolder = join(__dirname, '../src/stores/redis');

const withoutComments = (lua: string): string => lua.replace(/ -- .*/g, '').replace(/^\s*(--.*\n\s*)*/gm, '');
const readLua = (name: string): string => withoutComments(readFileSync(join(redisFolder, `${name}.lua`), 'utf8'));

let run = readLua('run');
for (const [name, lua] of compileSteps(join(__dirname, '../src/algorithms'))) {
  const call = new RegExp(`^(?:local (\\w+) = )?${name}\\(.*\\)$`, 'gm');
  run = run.replace(call, (_, target) => (target ? `local ${target}\n${lua.replace(/\bresult\b/g, target)}` : lua));
}

const script = readLua('driver')
  .replace("include_in_locals('run')", () => inLocals(run))
  .replace("include('run')", () => run.replaceAll('#checks', 'width'))
  .replace("require('log')", () => `(function()\n${readLua('log')}end)()`);

writeFileSync(
  join(redisFolder, 'script.generated.ts'),
  `// Written by scripts/build-lua.ts.\nexport const SCRIPT: string = ${JSON.stringify(withoutComments(script))};\n`,
);
