// A loop's end is found by its indentation.
const DRIVER_LOOP = /^( *)for (j) = 1, width do\n(.*?)^\1end\n/gms;
const COMPILED_LOOP = /^( *)local (i_\d+) = 0\n\1while \2 < #checks do\n(.*?)^ *\2 = \2 \+ 1\n\1end\n/gms;
const BINDING = /^ *local (\w+) = ((?:checks|states)\[.*\])\n/gm;
const FIELD = /\b(check|state)s\[([^\]]*)\]\.(\w+)/g;

const word = (name: string): RegExp => new RegExp(`\\b${name}\\b`, 'g');

/** Writes `states[1].used` where there was a `local state = states[1]`, and then `state.used`. */
function withoutBindings(lua: string): string {
  let text = lua.replace(BINDING, '');
  for (const [, name, value] of lua.matchAll(BINDING)) text = text.replace(word(name), value);
  return text;
}

/**
 * Rewrites Lua that loops over a request's rules, for a request that has `width` of them. Each field of a check or a
 * state becomes a variable, such as `state1_used`, so that Lua makes no table and looks nothing up.
 */
export function unroll(lua: string, width: number): string {
  const rules = Array.from({ length: width }, (_, index) => index + 1);
  const repeat = (first: number) => (_loop: string, _indent: string, counter: string, body: string) =>
    rules.map((rule) => `do\n${withoutBindings(body.replace(word(counter), `${first + rule - 1}`))}end\n`).join('');

  const text = lua
    .replace(COMPILED_LOOP, repeat(0))
    .replace(DRIVER_LOOP, repeat(1))
    .replace(FIELD, (_, record: string, index: string, field: string) => {
      const variables = rules.map((rule) => `${record}${rule}_${field}`);
      const known = index.split(' + ').reduce((sum, term) => sum + Number(term), 0);
      return variables[known - 1] ?? `(select(${index}, ${variables.join(', ')}))`;
    })
    .replace(/^ *(local checks, states|(checks|states)\[\d\]) = \{.*\n/gm, '')
    .replace(word('width'), `${width}`);

  const rest = /^.*\b(checks|states)\b.*$/m.exec(text);
  if (rest) throw new Error(`This cannot be unrolled: ${rest[0].trim()}`);
  return `local ${[...new Set(text.match(/\b(check|state)\d_\w+/g))].join(', ')}\n${text}`;
}
