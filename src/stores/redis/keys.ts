import { digest } from '../../base/text';

// Everything here is part of the stored format: see docs/format.md before changing it.

const FORMAT_VERSION = 1;
const PLAIN_NAME = /^[\w.+-]{1,13}$/;

/**
 * Hash tags whose slots are evenly spaced. A tag for each client would leave a Cluster nothing to batch, since one
 * script call reaches one slot; with these few, calls stay full and up to 32 shards still share the load.
 */
export const TAGS =
  '6u by 25 f9 tf db o2 gg 8c 06 po 4v ed m1 fa iq k4 ca 4h x5 63 ez 2s yk z6 rc ab i7 c9 tx gy p8'.split(' ');

/** The 32-bit FNV-1a hash of a client's spelling, multiplied once more to mix its top bits. */
export function hashOf(spelling: string): number {
  let hash = 0x811c9dc5 | 0;
  for (let i = 0; i < spelling.length; i++) hash = Math.imul(hash ^ spelling.charCodeAt(i), 0x01000193);
  return Math.imul(hash, 0x9e3779b1);
}

/** A client's index in `TAGS`: the top five bits of its hash. */
export function tagOfHash(hash: number): number {
  return hash >>> 27;
}

export function tagOf(client: string): number {
  return tagOfHash(hashOf(spellingOf(client)));
}

const NOT_PRINTABLE_ASCII = /[^ -~]/;

/** A client as its keys spell it. That spelling is all that a scan shows an operator, so it names the same client. */
export function spellingOf(client: string): string {
  return NOT_PRINTABLE_ASCII.test(client) ? `~${digest(client)}` : client;
}

/** Names the Redis keys of one limiter. */
export class Keys {
  /** The start of every key of this limiter. */
  readonly base: string;
  /** By counter and then tag: all of a key but the client. */
  private readonly stems = new Map<string, string[]>();

  constructor(prefix: string, name: string) {
    const label = PLAIN_NAME.test(name) ? name : `${name.slice(0, 7).replace(/[^\w.+-]/g, '_')}~${digest(name, 5)}`;
    this.base = `${prefix}:${label}:`;
  }

  state(counter: string, tag: number, spelling: string): string {
    const stems = this.stems.get(counter) ?? this.addStems(counter);
    return stems[tag] + spelling;
  }

  /** Matches the states of this limiter and no other, under a client that adds `keyPrefix`. */
  statePattern(keyPrefix: string): string {
    return `${escapePattern(keyPrefix + this.base)}${FORMAT_VERSION}?????{??}*`;
  }

  private addStems(counter: string): string[] {
    const stems = TAGS.map((tag) => [this.base, FORMAT_VERSION, counter, '{', tag, '}'].join(''));
    this.stems.set(counter, stems);
    return stems;
  }
}

export function escapePattern(text: string): string {
  return text.replace(/[*?[\]\\]/g, '\\$&');
}
