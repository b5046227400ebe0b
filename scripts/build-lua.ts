// Compiles src/algorithms to Lua, and joins it with the driver into the one script that Redis runs.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import ts from 'typescript';
import { LuaLibImportKind, LuaTarget, transpileFiles } from 'typescript-to-lua';

const algorithmsFolder = join(__dirname, '../src/algorithms');
const redisFolder = join(__dirname, '../src/stores/redis');

function compileAlgorithms(): Map<string, string> {
  const sources = readdirSync(algorithmsFolder).filter((file) => file !== 'index.ts');
  const modules = new Map<string, string>();
  const { diagnostics } = transpileFiles(
    sources.map((file) => join(algorithmsFolder, file)),
    {
      strict: true,
      types: [],
      lib: ['lib.es2022.d.ts'],
      rootDir: algorithmsFolder,
      luaTarget: LuaTarget.Lua51,
      luaLibImport: LuaLibImportKind.None,
      noImplicitSelf: true,
      noHeader: true,
      removeComments: true,
    },
    (file, lua) => modules.set(basename(file, '.lua'), lua),
  );
  const problems = diagnostics.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'));
  for (const [name, lua] of modules) {
    const helper = /__TS__\w+/.exec(lua);
    if (helper) problems.push(`${name}.ts needs ${helper[0]}, which Redis lacks: keep to the subset in types.ts.`);
  }
  if (problems.length > 0) throw new Error(problems.join('\n'));
  modules.delete('types');
  return modules;
}

/** Redis has no `require`, and runs the whole script on each call. This builds only the modules that a call needs. */
function loader(modules: Map<string, string>): string {
  const branches = Array.from(modules, ([name, lua]) => {
    const body = lua.replaceAll('require("', 'load_module("');
    return `if name == '${name}' then module = (function()\n${body}\nend)()\n`;
  });
  return `local modules = {}
local function load_module(name)
local module = modules[name]
if module then return module
else${branches.join('else')}end
modules[name] = module
return module
end`;
}

const readLua = (file: string): string => readFileSync(join(redisFolder, file), 'utf8');
const modules = compileAlgorithms().set('log', readLua('log.lua'));
const script = `${loader(modules)}\n${readLua('driver.lua')}`.replace(/^\s*(--.*\n\s*)*/gm, '');

writeFileSync(
  join(redisFolder, 'script.generated.ts'),
  `// Written by scripts/build-lua.ts.\nexport const SCRIPT: string = ${JSON.stringify(script)};\n`,
);
