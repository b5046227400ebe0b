import type { Request, Response } from 'express';
import { show } from '../base/errors';
import type { Verdict } from '../limiter/verdict';
import { isAddressKey } from '../policy/rule';
import { whenOver } from './response-end';
import type { HttpSettings } from './schema';

async function review(settings: HttpSettings, req: Request, res: Response, verdict: Verdict): Promise<void> {
  const { count } = settings;
  const { reservation, grounds } = verdict;
  // Its status says nothing if the client left before the handler set it.
  const answer = typeof count === 'function' ? !res.writableEnded || (await count(req, res)) : undefined;
  // A failed login may well be a redirect or a 200, which only the function can tell.
  const succeeded = res.writableEnded && res.statusCode < 400 && !answer;
  if (succeeded && settings.resetOnSuccess) {
    // Or a guesser could clear its address's count by logging in to an account of its own.
    const onlyAddresses = grounds.question.checks.every(({ rule }) => rule.hidden || isAddressKey(rule.key));
    void reservation?.reset((rule) => onlyAddresses || !isAddressKey(rule.key));
  }
  if (answer === false || count === (succeeded ? 'failed' : 'successful')) await reservation?.cancel();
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
