import type { NextFunction, Request, Response } from 'express';
import { show, WeirError } from '../base/errors';
import { warnOnce } from '../base/logger';
import { adopt, after, type Maybe } from '../base/maybe';
import type { Engine } from '../limiter/engine';
import { pause } from '../limiter/pause';
import { Verdict } from '../limiter/verdict';
import type { ClientFinder, Question, RuleSet } from '../policy/rule-set';
import { followUp } from './aftermath';
import { AddressFinder } from './client-address';
import { CredentialGuard, readsCredential } from './credential-guard';
import { HeaderWriter } from './headers';
import { isPreflight, preflightRules } from './preflight';
import { forbid, refuse } from './refusal';
import { requestClientFinder } from './request-clients';
import { departureOf, isOver } from './response-end';
import type { HttpSettings } from './schema';

/** Whether the request goes on to the next handler. If not, it has been answered, or its client has gone. */
type Passes = Maybe<boolean>;

function readSkip(result: unknown): boolean {
  if (typeof result === 'boolean' || result === undefined || result === null) return result === true;
  throw new WeirError(
    'WEIR_INVALID_RESULT',
    `the \`skip\` function returned a ${show(typeof result)}: return true or false.`,
  );
}

/** One request's way through a limiter. Each method is a link in the chain, and hands on to the one below it. */
export class Gate {
  readonly addresses: AddressFinder;
  private readonly warn: (message: string) => void;
  /** Whether a key says that there is a proxy in front, which then holds wherever else the address is needed. */
  private readonly behindProxy: boolean;
  private readonly findClient: ClientFinder<Request>;
  private readonly headers: HeaderWriter;
  private readonly guard: CredentialGuard | undefined;
  private readonly preflights: RuleSet | undefined;
  private readonly reviewsResponses: boolean;

  constructor(
    private readonly engine: Engine,
    private readonly settings: HttpSettings,
  ) {
    const { rules } = engine.policy;
    const { credentialsPerIp, headers, logger } = settings;
    this.warn = warnOnce(logger);
    this.addresses = new AddressFinder(settings, this.warn);
    this.behindProxy = rules.some((rule) => rule.key.includes('x-forwarded-for'));
    this.findClient = requestClientFinder(this.addresses, this.behindProxy);
    this.headers = new HeaderWriter(engine, headers || []);
    this.preflights = preflightRules(engine, [this.behindProxy ? 'x-forwarded-for' : 'ip']);
    this.reviewsResponses = settings.count !== 'all' || settings.resetOnSuccess;
    if (credentialsPerIp !== false && rules.some(readsCredential)) {
      this.guard = new CredentialGuard(
        engine,
        credentialsPerIp,
        (req) => this.addresses.find(req, this.behindProxy).id,
      );
    }
  }

  enter(req: Request, res: Response, next: NextFunction): Passes {
    for (let met = earlierVerdict(req); met; met = met.grounds.earlier)
      if (met.grounds.issuer === this.engine) return true;

    const { allow, deny, skip } = this.settings;
    const address = allow || deny ? this.addresses.find(req, this.behindProxy).address : undefined;
    if (address && deny?.has(address) && !this.engine.shadow) {
      forbid(req, res);
      return false;
    }
    if (address && allow?.has(address)) return true;
    if (skip === undefined) return this.chooseRules(req, res, next);
    return after(adopt(skip(req), readSkip), (skipped) => skipped || this.chooseRules(req, res, next));
  }

  private chooseRules(req: Request, res: Response, next: NextFunction): Passes {
    const set = this.isFreePreflight(req) ? this.preflights : this.engine.policy.select(req, req.method);
    if (set instanceof Promise) return set.then((rules) => this.formQuestion(req, res, next, rules));
    return this.formQuestion(req, res, next, set);
  }

  private formQuestion(req: Request, res: Response, next: NextFunction, rules: RuleSet | undefined): Passes {
    if (rules === undefined) return true;
    const question = rules.question(req, this.findClient);
    if (question instanceof Promise) return question.then((ready) => this.ask(req, res, next, ready));
    return this.ask(req, res, next, question);
  }

  private ask(req: Request, res: Response, next: NextFunction, question: Question): Passes {
    const { maxDelay } = this.settings;
    const patience = maxDelay > 0 ? { maxWaitMs: maxDelay, signal: () => departureOf(res) } : undefined;
    const verdict = this.engine.admit(question, patience, this.guard?.attemptFor(req, question));
    if (verdict instanceof Promise) return verdict.then((final) => this.answer(req, res, next, final));
    return this.answer(req, res, next, verdict);
  }

  private answer(req: Request, res: Response, next: NextFunction, verdict: Verdict): Passes {
    verdict.grounds.earlier = earlierVerdict(req);
    req.rateLimit = verdict;
    // Something else, such as a timeout, may have answered while the store was deciding.
    if (!res.headersSent) this.headers.write(res, verdict);
    if (verdict.allowed) return this.letIn(req, res, verdict);
    return !res.headersSent && after(refuse(this.settings, req, res, next, verdict), () => false);
  }

  private letIn(req: Request, res: Response, verdict: Verdict): Passes {
    const reviewed = this.reviewsResponses && !this.isFreePreflight(req);
    if (reviewed || verdict.grounds.release) {
      // Its slot would be freed at once, and the handler would run outside the cap.
      if (isOver(res) && !this.engine.shadow) return verdict.withdraw().then(() => false);
      followUp(this.settings, req, res, verdict, reviewed, this.warn);
    }
    if (verdict.delayMs === 0) return true;
    const departure = departureOf(res);
    return pause(verdict.delayMs, departure).then(() => !departure.aborted);
  }

  private isFreePreflight(req: Request): boolean {
    return isPreflight(req) && this.settings.methods?.OPTIONS === undefined;
  }
}

function earlierVerdict({ rateLimit }: Request): Verdict | undefined {
  return rateLimit instanceof Verdict ? rateLimit : undefined;
}
