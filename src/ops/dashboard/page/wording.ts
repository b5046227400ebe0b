import ms from 'ms';
import type { Outcome } from '../../outcomes';

export const OUTCOME_LABELS: [Outcome, string][] = [
  ['allowed', 'Allowed'],
  ['refused', 'Refused'],
  ['banned', 'Banned'],
  ['shadow', 'Would refuse'],
];

export function amount(number: number): string {
  return number.toLocaleString(undefined, { maximumFractionDigits: 1 });
}

export function percent(part: number, whole: number): string {
  return part > 0 && part < whole / 1000 ? `<${amount(0.1)}%` : `${amount(whole > 0 ? (100 * part) / whole : 0)}%`;
}

export function span(milliseconds: number): string {
  return ms(Math.max(1000, milliseconds), { long: true });
}

/** Shows the marks that would hide or reorder part of a key. */
export function visible(key: string): string {
  return key.replace(/[\p{Cc}\p{Cf}]/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);
}
