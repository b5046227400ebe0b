// Bundles each entry point into dist. With a file for each source, a process took some 20 ms longer to start.
import { isAbsolute, join, relative } from 'node:path';
import { build } from 'rolldown';
import { bin, exports as entryPoints } from '../package.json';

const root = join(__dirname, '..');
/** `open.ts` loads it with `require`, and only for a limiter that does not count in memory. */
const LAZY = 'store/shared';
/** All that counting in memory needs. In one file, its functions call each other directly, and not through getters. */
const CORE = /^src.(base|algorithms|config|limiter|http|adapters.node|store.(index|open))\b/;

const published = Object.values(entryPoints).flatMap((target) => (typeof target === 'string' ? [] : target.default));
const names = [...published, bin.weir].map((path) => relative('dist', path).replaceAll('\\', '/').replace(/\.js$/, ''));

void build({
  cwd: root,
  input: Object.fromEntries([...names, LAZY].map((name) => [name, `./src/${name}.ts`])),
  platform: 'node',
  external: (path) => path.endsWith('package.json') || !(path.startsWith('.') || isAbsolute(path)),
  plugins: [
    {
      name: 'lazy',
      resolveId: (path, _importer, { kind }) =>
        kind === 'require-call' && path === './shared' ? { id: `../${LAZY}.js`, external: true } : null,
    },
  ],
  output: {
    dir: 'dist',
    format: 'cjs',
    codeSplitting: { groups: [{ name: 'core', test: (file) => CORE.test(relative(root, file)) }] },
    chunkFileNames: 'chunks/[name].js',
    esModule: true,
    strict: true,
    cleanDir: true,
  },
});
