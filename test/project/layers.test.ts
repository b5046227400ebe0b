import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import ts from 'typescript';

const source = join(__dirname, '../../src');

/** A folder may import from earlier rows, and from itself. */
const LAYERS = [
  ['base', 'algorithms'],
  ['stores'],
  ['policy'],
  ['limiter'],
  ['http'],
  ['index.ts', 'fleet', 'flexible', 'adaptive'],
  ['metrics'],
  ['prometheus', 'otel', 'admin', 'cli'],
];

const folderOf = (file) => relative(source, file).split(sep)[0] || 'index.ts';
const rowOf = (folder) => LAYERS.findIndex((row) => row.includes(folder));

const imports = readdirSync(source, { recursive: true })
  .filter((name) => name.endsWith('.ts'))
  .flatMap((name) => {
    const file = join(source, name);
    const { importedFiles } = ts.preProcessFile(readFileSync(file, 'utf8'), true, true);
    return importedFiles.map(({ fileName }) => ({
      name,
      from: folderOf(file),
      to:
        fileName.startsWith('.') && !fileName.endsWith('package.json')
          ? folderOf(join(dirname(file), fileName))
          : undefined,
    }));
  });

test('every folder has its place', () => {
  expect(readdirSync(source).sort()).toEqual(LAYERS.flat().sort());
});

test('imports run one way', () => {
  expect(imports.length).toBeGreaterThan(100);
  expect(imports.filter(({ from, to }) => to && to !== from && !(rowOf(to) >= 0 && rowOf(to) < rowOf(from)))).toEqual(
    [],
  );
});

test('the algorithms import nothing from outside', () => {
  expect(imports.filter(({ from, to }) => from === 'algorithms' && to !== from)).toEqual([]);
});
