import type { Operation } from '../contract';
import { hasOneClient } from '../operations';
import { hashOf, type Keys, spellingOf, tagOfHash } from './keys';

/** The hash tag of all of an operation's keys, or of each if they differ. */
export type Tags = number | number[];

/** Where on Redis an operation's states are. */
export interface Placement {
  operation: Operation;
  keys: string[];
  /** A hash of its client, if it has just one. */
  hash: number | undefined;
  tags: Tags;
}

export function mergedTags(tags: number[]): Tags {
  return tags.every((tag) => tag === tags[0]) ? tags[0] : tags;
}

export function place(operation: Operation, naming: Keys): Placement {
  const { checks, clients } = operation;
  const keys = new Array<string>(checks.length);
  const tags: number[] | undefined = hasOneClient(operation) ? undefined : [];
  let spelling = '';
  let hash = 0;
  for (let i = 0; i < checks.length; i++) {
    if (i === 0 || clients[i] !== clients[i - 1]) {
      spelling = spellingOf(clients[i]);
      hash = hashOf(spelling);
    }
    keys[i] = naming.state(checks[i].counter, tagOfHash(hash), spelling);
    tags?.push(tagOfHash(hash));
  }
  return { operation, keys, hash: tags ? undefined : hash, tags: tags ? mergedTags(tags) : tagOfHash(hash) };
}
