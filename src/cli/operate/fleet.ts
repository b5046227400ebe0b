import type { Command } from 'commander';
import * as v from 'valibot';
import { show, WeirError } from '../../base';
import { commonEntries, validate } from '../../config';
import type { Inspection } from '../../limiter';
import { NotFound, nameMeant, Operator, Published } from '../../ops';
import { CliError, EXIT, type GlobalOptions } from '../output';

const PATIENCE_MS = 2000;

const { redis, prefix } = commonEntries(v.never());
const location = v.object({ redis, prefix });

export function noAnswer(): CliError {
  return new CliError('Redis did not answer.', EXIT.unavailable);
}

/** The named limiters under one prefix, found by what an operator types. */
class Fleet extends Published {
  get hint(): string {
    return `A limiter shows here once it has run with a \`name\` and the prefix ${show(this.prefix)}.`;
  }

  async all(): Promise<Inspection[]> {
    const limiters = await Promise.all((await this.names()).map((name) => this.open(name)));
    return limiters.filter((limiter) => limiter !== undefined);
  }

  async find(typed: string): Promise<Inspection> {
    const exact = await this.open(typed);
    if (exact) return exact;
    const names = await this.names();
    const meant = names.length > 0 && (await this.open(nameMeant(typed, names, 'limiter')));
    if (meant) return meant;
    throw new NotFound(`there is no limiter ${show(typed)}. ${this.hint}`);
  }
}

/** Connects for the length of `work`. What Redis has not taken by then is dropped, never sent later. */
export async function withFleet(command: Command, work: (fleet: Fleet) => Promise<void>): Promise<void> {
  const given = command.optsWithGlobals<GlobalOptions>();
  if (!given.redis?.trim()) throw new CliError('say where Redis is, with --redis <url> or REDIS_URL.', EXIT.usage);
  const { redis: url, prefix } = validate(location, given);
  const fleet = new Fleet(url as string, prefix, PATIENCE_MS);
  try {
    await work(fleet);
  } catch (error) {
    if (error instanceof NotFound) throw new CliError(error.message, EXIT.notFound);
    if (!(error instanceof WeirError && error.code === 'WEIR_STORE_UNAVAILABLE' && error.cause instanceof Error))
      throw error;
    // Not the whole URL, which may hold a password.
    throw new CliError(
      `cannot reach Redis at ${new URL(url as string).host}: ${error.cause.message}`,
      EXIT.unavailable,
    );
  } finally {
    await fleet.close();
  }
}

export function withOperator(command: Command, work: (operator: Operator) => Promise<void>): Promise<void> {
  const { SUDO_USER, USER, USERNAME } = process.env;
  const who = { by: SUDO_USER || USER || USERNAME || null, via: 'command' } as const;
  return withFleet(command, async (fleet) => work(new Operator(await fleet.find(command.args[0]), who)));
}
