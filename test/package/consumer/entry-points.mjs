// Prints the names that each entry point exports, and checks that `import` and `require` give the same things.
import assert from 'node:assert';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
const names = {};
for (const entry of process.argv.slice(2)) {
  const [required, imported] = [require(entry), await import(entry)];
  names[entry] = Object.keys(required).sort();
  for (const name of names[entry]) assert.equal(imported[name], required[name], `${name} from ${entry}`);
}
console.log(JSON.stringify(names));
