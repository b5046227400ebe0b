import type { Request, Response } from 'express';
import { show } from '../base/errors';
import type { Verdict } from '../limiter/verdict';
import { isAddressKey } from '../policy/rule';
import { whenOver } from './response-end';
import type { HttpSettings } from './schema';

async function staysCharged(
  { count }: HttpSettings,
  req: Request,
  res: Response,
  succeeded: boolean,
): Promise<boolean> {
  // Its status says nothing if the client left before the handler set it.
  if (typeof count === 'function') return !res.writableEnded || (await count(req, res)) !== false;
  return count === 'all' || succeeded === (count === 'successful');
}

async function review(settings: HttpSettings, req: Request, res: Response, verdict: Verdict): Promise<void> {
  const { reservation, grounds } = verdict;
  const succeeded = res.writableEnded && res.statusCode < 400;
  if (succeeded && settings.resetOnSuccess) {
    // Or a guesser could clear its address's count by logging in to an account of its own.
    const onlyAddresses = grounds.question.checks.every(({ rule }) => rule.hidden || isAddressKey(rule.key));
    void reservation?.reset((rule) => onlyAddresses || !isAddressKey(rule.key));
  }
  if (!(await staysCharged(settings, req, res, succeeded))) await reservation?.cancel();
}

/** When the response is over, frees the request's slots, and if it is `reviewed` gives back what `count` lets off. */
export function followUp(
  settings: HttpSettings,
  req: Request,
  res: Response,
  verdict: Verdict,
  reviewed: boolean,
  warn: (message: string) => void,
): void {
  whenOver(res, () => {
    void verdict.release();
    if (!reviewed) return;
    review(settings, req, res, verdict).catch((error: Error) => {
      warn(`the \`count\` function failed with a ${show(error?.name)}, so the request stays charged.`);
    });
  });
}
