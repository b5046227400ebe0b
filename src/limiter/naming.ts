const madeSoFar = new Map<string, number>();

/**
 * An unnamed limiter is the nth of its kind in this process. That keeps it apart from the others here, and joins it
 * to its twin in each process that runs the same code.
 */
export function nextName(stem: string): string {
  const sequence = (madeSoFar.get(stem) ?? 0) + 1;
  madeSoFar.set(stem, sequence);
  return sequence === 1 ? stem : `${stem}.${sequence}`;
}
