import { show } from '../../base/errors';

/** A fault in a JSON text. The message starts with its line and column. */
export class JsonTextError extends Error {
  constructor(text: string, offset: number, fault: string) {
    const lines = text.slice(0, offset).split(/\r\n?|\n/);
    super(`line ${lines.length}, column ${lines[lines.length - 1].length + 1}: ${fault}.`);
  }
}

function couldBeginJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch (error) {
    const { message } = error as SyntaxError;
    const position = / JSON at position (\d+)(?: \(line \d+ column \d+\))?$/.exec(message)?.[1];
    return message === 'Unexpected end of JSON input' || Number(position) >= text.length;
  }
}

/** `JSON.parse` gives no position for an unexpected token, so this finds the longest start that is still sound. */
function syntaxError(text: string): JsonTextError {
  if (couldBeginJson(text)) return new JsonTextError(text, text.length, 'the file ends before its JSON is complete');
  let sound = 0;
  for (let broken = text.length; broken - sound > 1; ) {
    const middle = (sound + broken) >> 1;
    if (couldBeginJson(text.slice(0, middle))) sound = middle;
    else broken = middle;
  }
  const advice = 'Write JSON in UTF-8: double quotes, a comma between items but none after the last, and no comments';
  return new JsonTextError(text, sound, `unexpected ${show(text[sound])}. ${advice}`);
}

/** `JSON.parse` keeps the last of two entries with one name, which would drop a limit without a word. */
function refuseRepeatedNames(json: string): void {
  const openObjects: Set<string>[] = [];
  for (const { 0: token, 1: quoted, 2: colon, index } of json.matchAll(/("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]/g)) {
    if (token === '{') openObjects.push(new Set());
    else if (token === '}') openObjects.pop();
    else if (colon) {
      const names = openObjects[openObjects.length - 1];
      const name: string = JSON.parse(quoted);
      if (names.has(name)) throw new JsonTextError(json, index, `${show(name)} is written twice. Remove one`);
      names.add(name);
    }
  }
}

export function parseJson(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw syntaxError(text);
  }
  refuseRepeatedNames(text);
  return value;
}
