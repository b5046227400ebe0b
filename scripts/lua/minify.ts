/** The variables that the inliner and `unroll` make up. */
const MADE_UP_NAME = /\b(?:[a-zA-Z_]+_\d+|(?:check|state)\d_\w+)\b/g;

export const withoutComments = (lua: string): string => lua.replace(/(^| )-- .*|^ *--$/gm, '').replace(/^ *\n/gm, '');

/** Shortens the script, which is sent whole to a server that has not seen it. */
export function minify(lua: string): string {
  const uses = new Map<string, number>();
  for (const [name] of lua.matchAll(MADE_UP_NAME)) uses.set(name, (uses.get(name) ?? 0) + 1);
  // Redis would take one that has lost its declaration for a global, and fail only on the path that uses it.
  const declared = new Set(lua.match(/\blocal [\w, ]+/g)?.flatMap((declaration) => declaration.split(/[, ]+/)));
  const stray = [...uses.keys()].find((name) => !declared.has(name));
  if (stray) throw new Error(`The script never declares ${stray}.`);
  const commonestFirst = [...uses].sort(([, one], [, other]) => other - one);
  const shortNames = new Map(commonestFirst.map(([name], rank) => [name, `_${rank.toString(36)}`]));
  return lua
    .replace(MADE_UP_NAME, (name) => shortNames.get(name) as string)
    .replace(/^ +/gm, '')
    .replace(/ ?([=<>~+*/%^,]+) /g, '$1');
}
