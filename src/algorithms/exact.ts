// A billion a month times a month in milliseconds is past 2^53, where doubles skip whole numbers.

export const LARGEST_EXACT = 9007199254740991;
const BASE = 256;

/** `a × b` modulo `divisor`, for whole numbers ≥ 0 and a divisor below 2^44. */
export function productRemainder(a: number, b: number, divisor: number): number {
  if (a * b <= LARGEST_EXACT) return (a * b) % divisor;
  let remainder = 0;
  let shifted = a % divisor;
  for (let rest = b; rest > 0; rest = Math.floor(rest / BASE)) {
    remainder = (remainder + shifted * (rest % BASE)) % divisor;
    shifted = (shifted * BASE) % divisor;
  }
  return remainder;
}

/** `a × b / divisor`, rounded down, under the same terms. Exact for results below 2^50. */
export function productQuotient(a: number, b: number, divisor: number): number {
  const product = a * b;
  if (product <= LARGEST_EXACT) return Math.floor(product / divisor);
  // Less its remainder the product divides evenly, so the nearest whole number is the answer.
  return Math.floor((product - productRemainder(a, b, divisor)) / divisor + 0.5);
}
