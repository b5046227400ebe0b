import { adopt, after, type Maybe, pause, show, WeirError, warnOnce } from '../base';
import type { ClientFinder, Operation } from '../config';
import { type Clients, InternalDecision, InternalLimiter, partsOf } from '../limiter';
import { followUp, needsReview } from './aftermath';
import { AddressFinder } from './client-address';
import { textId } from './client-ids';
import { CredentialGuard, readsCredential } from './credential-guard';
import { type Answer, departureOf, type Exchange } from './exchange';
import { foldName } from './fold-name';
import { headersFor, showInStyles } from './headers';
import { noteSpentPairs, spentPairsOf } from './login';
import { OperatorClients } from './operator-clients';
import { Preflights } from './preflight';
import { refusalFor } from './refusal';
import { requestClientFinder } from './request-clients';
import { type HttpSettings, key } from './schema';

const NO_NAMES: string[] = [];
const NO_OPERATION: Operation = { step: 'consume', checks: [], clients: [] };

/** Text such as a header's value would let anyone through, so of what is truthy only `true` is taken. */
function readSkip(result: unknown): boolean {
  if (!result || result === true) return result === true;
  throw new WeirError(
    'WEIR_INVALID_RESULT',
    `the \`skip\` function returned a ${show(typeof result)}: return true or false.`,
  );
}

/** A limiter for HTTP requests, in any framework. */
export class Gate {
  readonly limiter: InternalLimiter;
  private readonly warn: (message: string) => void;
  private readonly addresses: AddressFinder;
  /** Whether a key says that there is a proxy in front, which then holds wherever else the address is needed. */
  private readonly behindProxy: boolean;
  private readonly findClient: ClientFinder<Exchange>;
  private readonly guard: CredentialGuard | undefined;
  private readonly preflights: Preflights;
  /** Whether a charge can ever hang on how a response ends. */
  private readonly mayReview: boolean;

  /** `exchangeOf` reads what is passed to `limiter.peek` or `consume`, if that is a request of the framework's. */
  constructor(
    readonly settings: HttpSettings,
    exchangeOf: (value: unknown) => Exchange | undefined,
  ) {
    const { credentialsPerIp, headers, logger, isLogin } = settings;
    this.warn = warnOnce(logger);
    this.addresses = new AddressFinder(settings, this.warn);
    this.limiter = new InternalLimiter(settings, key, (limiter) => this.clientsOf(limiter, exchangeOf));
    const { rules, rulesFunction, book } = this.limiter.policy;
    this.behindProxy = [book.inherited, ...rules].some((rule) => rule.key.includes('x-forwarded-for'));
    this.findClient = requestClientFinder(this.addresses, this.behindProxy);
    this.preflights = new Preflights(this.limiter, [this.behindProxy ? 'x-forwarded-for' : 'ip']);
    if (credentialsPerIp !== false && (rulesFunction || rules.some(readsCredential)))
      this.guard = new CredentialGuard(
        this.limiter,
        credentialsPerIp,
        (exchange) => this.addresses.find(exchange, this.behindProxy).id,
      );
    this.mayReview =
      settings.count !== 'all' ||
      settings.resetOnSuccess ||
      rulesFunction !== undefined ||
      rules.some((rule) => rule.resetOnSuccess);
    showInStyles(this.limiter, headers || []);
    if (isLogin) noteSpentPairs(this.limiter);
  }

  /** Decides a request, and waits out any delay. Counted in memory with no async option, it makes no promise. */
  enter(exchange: Exchange): Maybe<Answer> {
    const { limiter, settings } = this;
    const hasMet = exchange.earlier
      ?.chain()
      .some(({ details }) => details.issuer === limiter && details.operation.checks.length > 0);
    if (hasMet) return this.letPass(exchange);

    const { allow, deny, skip } = settings;
    const { address, id } =
      allow || deny ? this.addresses.find(exchange, this.behindProxy) : { address: undefined, id: '' };
    if (address && deny?.has(address) && !limiter.shadow) {
      const denial = InternalDecision.unlimited(limiter, id).asRefusal({
        outcome: 'denied',
        retryAfterMs: Infinity,
        rule: 'deny',
        limit: 0,
        remaining: 0,
        violated: ['deny'],
      });
      return this.answer(exchange, limiter.announce(denial, exchange), false);
    }
    if (address && allow?.has(address)) return this.letPass(exchange);
    if (skip === undefined) return this.count(exchange);
    return after(adopt(skip(exchange.request), readSkip), (isSkipped) =>
      isSkipped ? this.letPass(exchange) : this.count(exchange),
    );
  }

  private letPass({ earlier }: Exchange): Answer {
    return { decision: earlier ?? InternalDecision.unlimited(this.limiter), headers: [], exposed: NO_NAMES };
  }

  private count(exchange: Exchange): Maybe<Answer> {
    const { limiter, findClient, preflights } = this;
    const { maxDelay } = this.settings;
    const isPreflight = exchange.method === 'OPTIONS' && preflights.includes(exchange);
    const asked = isPreflight
      ? preflights.rulesFor(exchange)?.operation(exchange, findClient)
      : limiter.operationFor(exchange, findClient);
    return after(asked, (operation) => {
      if (operation === undefined) return this.letPass(exchange);
      const patience = maxDelay > 0 ? { maxWaitMs: maxDelay, signal: () => departureOf(exchange) } : undefined;
      const decision = limiter.admit(operation, patience, this.guard?.attemptFor(exchange, operation), exchange);
      return after(decision, (final) => this.answer(exchange, final, isPreflight));
    });
  }

  private answer(exchange: Exchange, decision: InternalDecision, isPreflight: boolean): Maybe<Answer> {
    const { settings } = this;
    decision.details.earlier = exchange.earlier;
    const headers = headersFor(decision, settings.headers || []);
    const refusal = decision.allowed ? undefined : refusalFor(settings, exchange, decision);
    const isCrossOrigin = exchange.header('origin') !== undefined;
    const exposed = isCrossOrigin
      ? [...headers, ...(refusal?.headers ?? [])].map(([name]) => name).filter((name) => name !== 'Cache-Control')
      : NO_NAMES;
    const answer: Answer = { decision, headers, exposed, refusal };
    if (refusal) return answer;

    const isReviewed = this.mayReview && !isPreflight && needsReview(settings, decision);
    if (isReviewed || decision.details.lease) {
      // Its handler would run for nobody, and nothing would say when it had ended.
      if (exchange.isOver() && !this.limiter.shadow)
        return decision.withdraw().then(() => ({ ...answer, isAbandoned: true }));
      followUp(settings, exchange, decision, isReviewed, this.warn);
    }
    if (decision.delayMs === 0) return answer;
    const departure = departureOf(exchange);
    return pause(decision.delayMs, departure).then(async () => {
      if (departure.aborted) await decision.release();
      return { ...answer, isAbandoned: departure.aborted };
    });
  }

  private clientsOf(limiter: InternalLimiter, exchangeOf: (value: unknown) => Exchange | undefined): Clients {
    const { isLogin } = this.settings;
    const typed = new OperatorClients(limiter.policy, this.addresses, isLogin ? foldName : String);
    return {
      operation: (given, cost, { plan, method, ignoresRoutes }) => {
        const exchange = exchangeOf(given);
        if (!exchange) return undefined;
        const { request, url } = exchange;
        const subject = { request, url, ignoresRoutes, method: method?.toUpperCase() ?? exchange.method };
        const operation = limiter.operationFor(subject, (setting) => this.findClient(setting, exchange), cost, plan);
        return after(operation, (known) => known ?? NO_OPERATION);
      },
      ids: (given, setting) => {
        const [name, ...others] = partsOf(given);
        if (!isLogin || setting.length === 1 || others.length > 0) return typed.ids(given, setting);
        return spentPairsOf(limiter, textId(foldName(name))).then((pairs) =>
          pairs.length > 0 ? pairs : typed.ids(given, setting),
        );
      },
    };
  }
}
