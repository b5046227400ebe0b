import type { Command } from 'commander';
import * as v from 'valibot';
import { show, WeirError } from '../../base/errors';
import { NotFound, nameMeant, Operator } from '../../fleet/operator';
import { publishedNames, rebuildLimiter } from '../../fleet/published';
import type { EngineLimiter } from '../../limiter/limiter';
import { commonEntries } from '../../policy/schema';
import { validate } from '../../policy/validate';
import { type Link, shareLink } from '../../stores/redis/link';
import { CliError, EXIT, type GlobalOptions } from '../output';
import { connect, PATIENCE_MS } from './connect';

const { redis, prefix } = commonEntries(v.never());
const location = v.object({ redis, prefix });

export function noAnswer(): CliError {
  return new CliError('Redis did not answer.', EXIT.unavailable);
}

/** The limiters that have published their settings under one prefix. */
class Fleet {
  constructor(
    private readonly link: Link,
    readonly prefix: string,
  ) {}

  get hint(): string {
    return `A limiter shows here once it has run with a \`name\` and the prefix ${show(this.prefix)}.`;
  }

  async all(): Promise<EngineLimiter[]> {
    const limiters = await Promise.all((await publishedNames(this.link, this.prefix)).map((name) => this.open(name)));
    return limiters.filter((limiter) => limiter !== undefined);
  }

  async find(typed: string): Promise<EngineLimiter> {
    const exact = await this.open(typed);
    if (exact) return exact;
    const names = await publishedNames(this.link, this.prefix);
    const meant = names.length > 0 && (await this.open(nameMeant(typed, names, 'limiter')));
    if (meant) return meant;
    throw new NotFound(`there is no limiter ${show(typed)}. ${this.hint}`);
  }

  private async open(name: string): Promise<EngineLimiter | undefined> {
    const limiter = await rebuildLimiter(this.link, this.prefix, name);
    const sync = limiter?.engine.backend.sync;
    await sync?.load();
    if (sync?.hasLoaded === false) throw noAnswer();
    return limiter;
  }
}

/** Connects for the length of `work`. What Redis has not taken by then is dropped, never sent later. */
export async function withFleet(command: Command, work: (fleet: Fleet) => Promise<void>): Promise<void> {
  const given = command.optsWithGlobals<GlobalOptions>();
  if (!given.redis?.trim()) throw new CliError('say where Redis is, with --redis <url> or REDIS_URL.', EXIT.usage);
  const { redis, prefix } = validate(location, given);
  const client = await connect(redis as string);
  const link = shareLink(client, prefix, PATIENCE_MS).value;
  try {
    await work(new Fleet(link, prefix));
  } catch (error) {
    if (error instanceof NotFound) throw new CliError(error.message, EXIT.notFound);
    throw link.health.isWhole || error instanceof WeirError ? error : noAnswer();
  } finally {
    link.stop();
    client.disconnect();
  }
}

export function withOperator(command: Command, work: (operator: Operator) => Promise<void>): Promise<void> {
  return withFleet(command, async (fleet) => work(new Operator(await fleet.find(command.args[0]))));
}
