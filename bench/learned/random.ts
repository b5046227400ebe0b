import { createHash } from 'node:crypto';

/** Numbers in [0, 1), the same ones for the same seed. */
export function seededRandom(seed: number | string): () => number {
  let drawn = 0;
  return () => createHash('sha256').update(`${seed}:${drawn++}`).digest().readUInt32BE() / 2 ** 32;
}
