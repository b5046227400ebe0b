/**
 * Rewrites Lua that loops over a request's rules, for a request that has one. Each field of its check and its state
 * becomes a variable, so that `state.used` is `state_used`: Lua then makes no table, and looks nothing up.
 */
export function inLocals(lua: string): string {
  let text = lua;
  for (const record of ['check', 'state']) {
    const binding = new RegExp(`^\\s*local (\\w+) = ${record}s\\[.*$`, 'gm');
    const spellings = [`${record}s\\[[^\\]]*\\]`, ...Array.from(text.matchAll(binding), ([, name]) => name)];
    text = text.replace(binding, '').replace(new RegExp(`\\b(?:${spellings.join('|')})\\.(\\w+)`, 'g'), `${record}_$1`);
  }
  text = text
    .replaceAll('for j = 1, width do', 'do')
    .replace(/#checks|\bwidth\b|\bj\b/g, '1')
    .replace(/^.*\b(checks|states)\b.*$/gm, '');
  return `local ${[...new Set(text.match(/\b(check|state)_[a-zA-Z]+\b(?!_)/g))].join(', ')}\n${text}`;
}
