const UNITS = [
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
  ['second', 1],
] as const;

/** `1 day 12 hours`, where `ms` would say 2 days. A long time leaves out its smallest units. */
export function span(milliseconds: number): string {
  const step = milliseconds >= 172_800_000 ? 3600 : milliseconds >= 570_000 ? 60 : 1;
  let seconds = Math.max(1, step * Math.round(milliseconds / 1000 / step));
  const parts = UNITS.flatMap(([unit, length]) => {
    const count = Math.floor(seconds / length);
    seconds %= length;
    return count > 0 ? `${count} ${unit}${count === 1 ? '' : 's'}` : [];
  });
  return parts.join(' ');
}
