import { digest } from '../../base';
import { conflict, type Operation } from '../../config';
import type { Result, SharedStore } from '../contract';
import type { Batcher } from './batcher';
import { checkRequest } from './unsupported';

/**
 * Text that every store keeps apart from all other text. MySQL ignores letter case, Memcached refuses spaces, and
 * rate-limiter-flexible has a use for `_`.
 */
export function keyPart(text: string): string {
  return /^[a-z\d.@+-]{1,64}$/.test(text) ? text : `~${digest(text)}`;
}

/** One limiter's counts in a store of rate-limiter-flexible, which reaches one key at a time. */
export class FlexibleStore implements SharedStore {
  readonly readsFirst = true;
  private readonly name: string;

  constructor(
    private readonly batcher: Batcher,
    name: string,
  ) {
    this.name = keyPart(name);
  }

  isUp(): boolean {
    return this.batcher.connection.breaker.cause === undefined;
  }

  groupsOf({ step, checks }: Operation): number[][] | undefined {
    if (step === 'consume') for (const check of checks) checkRequest(this.batcher.connection.kind, check);
    return checks.length > 1 ? checks.map((_, index) => [index]) : undefined;
  }

  run({ step, checks: [check], clients: [client] }: Operation): Promise<Result> {
    return this.batcher.run(`${this.name}:${check.counter}:${keyPart(client)}`, step, check);
  }

  async clear(): Promise<void> {
    throw conflict('`resetAll` cannot go with `store`, which cannot list its keys.');
  }

  drain(): Promise<void> {
    return this.batcher.drain();
  }
}
