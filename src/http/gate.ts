import { after, allOf, inTurn, type Maybe, warnOnce, withHelp } from '../base';
import type { ClientFinder, Cost, FeatureStates, KeySetting, Policy, Question } from '../config';
import {
  type Asking,
  type Clients,
  InternalDecision,
  InternalLimiter,
  isRepeat,
  type LimiterParts,
  lessWhatIsPaid,
  type Scope,
  twinsOf,
} from '../limiter';
import { AddressFinder, addressKeyOf, type ClientAddress } from './address/client-address';
import { HttpClients, questionOf } from './clients';
import type { GateCore, GateFeature } from './core';
import { type Answer, type Exchange, endSignalOf, type Refusal } from './exchange';
import { gateFeaturesOf, gateStatesOf } from './features/list';
import { RateLimitHeaders } from './headers';
import { Preflights } from './preflights';
import { refusalFor } from './refusal';
import { requestClientFinder } from './request-clients';
import { type HttpSettings, key } from './schema';
import { watchForMadeInHandler } from './set-up/made-in-handler';
import { ProxyEvidence } from './set-up/proxies';

const NO_NAMES: string[] = [];
const NO_RULES = withHelp(
  'this limiter limits nothing: with `routes` there is no default limit, and no route has one. Add `limit`.',
  'nobody-is-limited',
);

/** What differs between the kinds of gate. */
export interface GateParts extends Pick<LimiterParts, 'isCopy'> {
  exchangeOf(value: unknown, settings: HttpSettings): Exchange | undefined;
  clientsOf?(gate: GateCore): Clients;
  /** Finds a request's clients in a way of its own, with the help of the usual way. */
  finderOf?(usual: ClientFinder<Exchange>): ClientFinder<Exchange>;
  statesOf?(policy: Policy): FeatureStates[];
  featuresOf?(gate: GateCore): GateFeature[];
  limiterFeaturesOf?: LimiterParts['featuresOf'];
}

/** A client may leave while it is held, as by a leaky bucket. The app then never sees its request. */
function unbillIfAbandoned(answer: Answer): Answer {
  if (answer.isAbandoned) answer.decision.unbill();
  return answer;
}

/** A limiter for HTTP requests, in any framework. An adapter gives it an `Exchange`, and gets an `Answer`. */
export class Gate implements GateCore {
  readonly limiter: InternalLimiter;
  readonly addresses: AddressFinder;
  readonly addressKey: KeySetting;
  readonly finder: ClientFinder<Exchange>;
  readonly warn: (message: string) => void;
  readonly exchangeOf: GateCore['exchangeOf'];
  private readonly features: GateFeature[];
  private readonly preflights: Preflights;
  private readonly headers: RateLimitHeaders;
  private readonly noteRequest: (exchange: Exchange) => void;

  constructor(
    readonly settings: HttpSettings,
    parts: GateParts,
  ) {
    const { exchangeOf, clientsOf = (gate) => new HttpClients(gate), featuresOf = gateFeaturesOf } = parts;
    this.exchangeOf = (value) => exchangeOf(value, settings);
    this.warn = warnOnce(settings.logger);
    this.addresses = new AddressFinder(settings, new ProxyEvidence(this.warn));
    let preflights!: Preflights;
    this.limiter = new InternalLimiter(settings, {
      keySchema: key,
      isCopy: parts.isCopy,
      clientsOf: () => clientsOf(this),
      statesOf: (policy) => {
        preflights = new Preflights(settings, policy);
        return [...(parts.statesOf?.(policy) ?? []), ...gateStatesOf(settings, policy), preflights];
      },
      featuresOf: parts.limiterFeaturesOf,
      onTold: (decision, hasSucceeded) =>
        allOf(this.features.map((feature) => feature.onTold?.(decision, hasSucceeded))),
    });
    const { policy } = this.limiter;
    this.preflights = preflights;
    this.addressKey = addressKeyOf(policy);
    const usual = requestClientFinder(this.addresses, this.addressKey[0] !== 'ip', this.warn);
    this.finder = parts.finderOf?.(usual) ?? usual;
    this.headers = new RateLimitHeaders(this.limiter, settings.headers || []);
    this.features = featuresOf(this);
    this.noteRequest = watchForMadeInHandler(this.limiter);
    if (settings.routes && policy.rules.length === 0 && !policy.rulesFunction) this.warn(NO_RULES);
  }

  /** Decides a request, and waits out any delay. Counted in memory with no async option, it makes no promise. */
  enter(exchange: Exchange): Maybe<Answer> {
    const { earlier } = exchange;
    if (earlier && this.hasCounted(earlier)) return this.letPass(earlier);
    const question = this.question(exchange, undefined, undefined, true);
    return question instanceof Promise
      ? question.then((known) => this.admit(exchange, known))
      : this.admit(exchange, question);
  }

  question(exchange: Exchange, cost?: Cost, scope?: Scope, seesResponse = false): Maybe<Asking | InternalDecision> {
    this.noteRequest(exchange);
    if (this.features.length === 0) return this.ownQuestion(exchange, cost, scope, seesResponse);
    const early = inTurn<GateFeature, InternalDecision | undefined>(
      this.features,
      this.screen(exchange),
      (feature, found) => found ?? feature.intercept?.(exchange),
    );
    return after(early, (found) => found ?? this.ownQuestion(exchange, cost, scope, seesResponse));
  }

  screen(source: Exchange | ClientAddress): InternalDecision | undefined {
    for (const feature of this.features) {
      const decision = feature.screen?.(source);
      if (decision) return decision;
    }
    return undefined;
  }

  addressOf(exchange: Exchange): ClientAddress {
    return this.addresses.find(exchange, this.addressKey[0] !== 'ip');
  }

  /** A middleware that is mounted twice counts a request once. */
  private hasCounted(earlier: InternalDecision): boolean {
    return earlier
      .chain()
      .some(({ details }) => details.limiter === this.limiter && details.operation.checks.length > 0);
  }

  private letPass(earlier: InternalDecision | undefined): Answer {
    return { decision: earlier ?? InternalDecision.unlimited(this.limiter), headers: [], exposed: NO_NAMES };
  }

  private ownQuestion(
    exchange: Exchange,
    cost: Cost | undefined,
    scope: Scope | undefined,
    seesResponse: boolean,
  ): Maybe<Asking | InternalDecision> {
    if (exchange.method === 'OPTIONS' && this.preflights.includes(exchange))
      return (
        this.preflights.layoutFor(exchange)?.ask(exchange, this.finder) ?? InternalDecision.unlimited(this.limiter)
      );
    const question = questionOf(this, exchange, cost, scope);
    if (question instanceof Promise) return question.then((known) => this.refined(known, exchange, seesResponse));
    return this.refined(question, exchange, seesResponse);
  }

  private refined(own: Question | undefined, exchange: Exchange, seesResponse: boolean): Asking | InternalDecision {
    if (!own) return InternalDecision.unlimited(this.limiter);
    let question: Asking = own;
    for (const feature of this.features) question = feature.refine?.(question, exchange, seesResponse) ?? question;
    return question;
  }

  private admit(exchange: Exchange, question: Asking | InternalDecision): Maybe<Answer> {
    const { earlier } = exchange;
    if (question instanceof InternalDecision)
      return question.allowed ? this.letPass(earlier) : this.decide(exchange, question);
    const twins = earlier && this.settings.name !== undefined ? twinsOf(this.limiter, earlier) : undefined;
    if (!twins?.length) return this.decide(exchange, question);
    return isRepeat(question, twins) ? this.letPass(earlier) : this.decide(exchange, lessWhatIsPaid(question, twins));
  }

  private decide(exchange: Exchange, question: Asking | InternalDecision): Maybe<Answer> {
    const { maxDelay } = this.settings;
    const wait = maxDelay > 0 ? { maxWaitMs: maxDelay, signal: () => endSignalOf(exchange) } : undefined;
    const decision = this.limiter.admit(question, wait);
    return decision instanceof Promise
      ? decision.then((known) => this.answer(exchange, known))
      : this.answer(exchange, decision);
  }

  /** A `handler` may still let the request in, so with one that is known only at the response's end. */
  private unbill(earlier: InternalDecision, refusal: Refusal, exchange: Exchange): void {
    if (this.settings.handler && refusal.isForHandler) exchange.onEnd(() => refusal.isPassedOn || earlier.unbill());
    else earlier.unbill();
  }

  private answer(exchange: Exchange, decision: InternalDecision): Maybe<Answer> {
    decision.details.earlier = exchange.earlier;
    const headers = this.headers.of(decision);
    const refusal = decision.allowed ? undefined : refusalFor(this.settings, exchange, decision);
    if (refusal && exchange.earlier) this.unbill(exchange.earlier, refusal, exchange);
    const isCrossOrigin = exchange.header('origin') !== undefined;
    const exposed = isCrossOrigin
      ? [...headers, ...(refusal?.headers ?? [])].map(([name]) => name).filter((name) => name !== 'Cache-Control')
      : NO_NAMES;
    const answer = { decision, headers, exposed, refusal };
    if (this.features.length === 0) return answer;
    const last = inTurn<GateFeature, Answer>(this.features, answer, (feature, latest) =>
      feature.letIn && !latest.refusal && !latest.isAbandoned ? feature.letIn(latest, exchange) : latest,
    );
    return after(last, unbillIfAbandoned);
  }
}
