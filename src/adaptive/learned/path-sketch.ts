// 30 bits a word, which V8 holds without boxing.
const WORD_BITS = 30;
const WORDS = 32;
const BITS = WORD_BITS * WORDS;

/** FNV-1a with a final mix. */
function hash(text: string): number {
  let state = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) state = Math.imul(state ^ text.charCodeAt(index), 0x01000193);
  return Math.imul(state ^ (state >>> 15), 0x85ebca6b) >>> 8;
}

/** Counts different paths in fixed space, by linear counting: within about 5% up to 3,000, and never past 6,600. */
export class PathSketch {
  private readonly words: number[] = new Array(WORDS).fill(0);
  private clearBits = BITS;

  get size(): number {
    return Math.round(BITS * Math.log(BITS / Math.max(1, this.clearBits)));
  }

  add(path: string): void {
    const bit = hash(path) % BITS;
    const word = Math.floor(bit / WORD_BITS);
    const mask = 1 << (bit % WORD_BITS);
    if (this.words[word] & mask) return;
    this.words[word] |= mask;
    this.clearBits--;
  }
}
