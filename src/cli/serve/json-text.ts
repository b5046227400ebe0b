import { type ParseError, parse, printParseErrorCode, visit } from 'jsonc-parser';
import { show } from '../../base';

const SYNTAX = { allowTrailingComma: true };
const LONGEST_QUOTE = 30;

/** What to do about the parser's errors. Any other gets the general advice. */
const ADVICE: Partial<Record<ReturnType<typeof printParseErrorCode>, string>> = {
  InvalidSymbol:
    'Put names and text in straight double quotes, write true and false in lower case, and start a comment with //',
  CommaExpected: 'Put a comma between items, and double quotes round text such as "1m"',
  ColonExpected: 'Put a colon after a name',
  UnexpectedEndOfString: 'Close the double quotes on the same line',
  UnexpectedEndOfComment: 'Close the comment with */',
  InvalidEscapeCharacter: 'Write a backslash as \\\\',
  InvalidCharacter: 'Write a tab or another control character as an escape, such as \\t',
};

/** A fault in a JSON text. The message starts with its line and column. */
export class JsonTextError extends Error {
  constructor(text: string, offset: number, fault: string) {
    const lines = text.slice(0, offset).split(/\r\n?|\n/);
    super(`line ${lines.length}, column ${lines[lines.length - 1].length + 1}: ${fault}.`);
  }
}

function syntaxError(text: string, { error, offset, length }: ParseError): JsonTextError {
  if (offset >= text.length) return new JsonTextError(text, offset, 'the file ends before its JSON is complete');
  const found = show(text.slice(offset, offset + Math.min(length, LONGEST_QUOTE)));
  const advice = ADVICE[printParseErrorCode(error)] ?? 'Check the brackets and commas before it';
  return new JsonTextError(text, offset, `unexpected ${found}. ${advice}`);
}

/** A parser keeps the last of two entries with one name, which would silently drop a limit. */
function refuseRepeatedNames(text: string): void {
  const openObjects: Set<string>[] = [];
  visit(text, {
    onObjectBegin: () => void openObjects.push(new Set()),
    onObjectEnd: () => void openObjects.pop(),
    onObjectProperty(name, offset) {
      const names = openObjects[openObjects.length - 1];
      if (names.has(name)) throw new JsonTextError(text, offset, `${show(name)} is written twice. Remove one`);
      // The parser would make its value the object's prototype, where no check of the options sees it.
      if (name === '__proto__') throw new JsonTextError(text, offset, `${show(name)} cannot be a name. Remove it`);
      names.add(name);
    },
  });
}

/** Reads JSON that may have comments and trailing commas. */
export function parseJson(text: string): unknown {
  const errors: ParseError[] = [];
  const value: unknown = parse(text, errors, SYNTAX);
  if (errors.length > 0) throw syntaxError(text, errors[0]);
  refuseRepeatedNames(text);
  return value;
}
