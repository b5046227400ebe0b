import { show, WeirError } from '../base/errors';
import { digest } from '../base/text';

const LONGEST_PLAIN_ID = 64;

/** A key as a store holds it: itself if it is short, or else its hash, so that any key takes bounded space. */
export function boundedId(text: string): string {
  return text.length <= LONGEST_PLAIN_ID ? text : `~${digest(text)}`;
}

/** A key as text, or undefined if it is of a kind that cannot name a client. */
export function keyText(key: unknown): string | undefined {
  if (typeof key === 'string') return key;
  return typeof key === 'bigint' || Number.isFinite(key) ? String(key) : undefined;
}

/** What a `key` function returned, as text. Undefined if it returned nothing. */
export function keyFunctionText(result: unknown): string | undefined {
  if (result === undefined || result === null || result === '') return undefined;
  const text = keyText(result);
  if (text !== undefined) return text;
  // Only the kind, since an object may hold a credential.
  const kind = typeof result === 'object' ? 'an object' : show(result);
  throw new WeirError(
    'WEIR_INVALID_RESULT',
    `the \`key\` function returned ${kind}: return text, a number or nothing.`,
  );
}
