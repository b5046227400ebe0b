import type { Awaitable, Count, Duration } from '../policy/options';

/** A client as you know it: an address, a user id, a token, or the parts of an array key. */
export type ClientKey = string | number | bigint | readonly (string | number | bigint)[];

export interface RuleStatus {
  name: string;
  limit: number;
  /** Whole units left, never negative. */
  remaining: number;
  /** Until this rule's quota is whole again. */
  resetMs: number;
}

/** `'shadow'` was admitted though a shadow rule objected. `'unavailable'` was refused under `onStoreError: 'deny'`. */
export type DecisionOutcome = 'allowed' | 'shadow' | 'refused' | 'banned' | 'unavailable';

/** The answer for one request. The tightest rule is the one with least left, or on refusal the longest wait. */
export interface Decision {
  readonly allowed: boolean;
  readonly outcome: DecisionOutcome;
  /** The client that the tightest rule counted. Credentials and long keys are hashed. */
  readonly key: string;
  /** The tightest rule's name. */
  readonly rule: string;
  /** The tightest rule's limit. */
  readonly limit: number;
  /** Whole units that the tightest rule has left, never negative. */
  readonly remaining: number;
  /** 0 if allowed; else the least wait after which the same request passes every rule; `Infinity` if it never can. */
  readonly retryAfterMs: number;
  /** Until the tightest rule's quota is whole again. */
  readonly resetMs: number;
  /** How long to hold an admitted request, under a leaky bucket. The middleware and `acquire` do so for you. */
  readonly delayMs: number;
  /** Each rule that applied. */
  readonly rules: readonly RuleStatus[];
  /** The names of the rules that objected, those in shadow too. */
  readonly violated: readonly string[];
  /** True if it was decided without the shared store. */
  readonly degraded: boolean;
  /** States the true cost. More than was reserved is owed; less is given back. Only the first call counts. */
  settle(cost: Count): Promise<void>;
  /** Frees the request's concurrency slots. The middleware and `wrap` do so for you. */
  release(): Promise<void>;
}

/** What `limiter.on` can listen to, and what the listener is given. */
export interface LimiterEvents {
  allowed: [decision: Decision];
  /** Over a limit, or under `onStoreError: 'deny'` with the store down. */
  refused: [decision: Decision];
  /** Admitted, though a shadow rule would have refused. */
  shadow: [decision: Decision];
  /** Refused because of a ban, the request that starts one too. */
  banned: [decision: Decision];
  storeDown: [error: Error];
  storeUp: [];
  /** How long the shared store took over one decision. */
  storeLatency: [milliseconds: number];
}

export type Listener<Event extends keyof LimiterEvents> = (...args: LimiterEvents[Event]) => unknown;

/** Which rules to look at, when there is no request to tell by. */
export interface Scope {
  /** Default: what the `plan` function says in `createLimiter`, and the first plan for a middleware's limiter. */
  plan?: string;
  /** Default: for `peek` whichever method has least left, and otherwise the first that is listed. */
  method?: string;
}

export interface AcquireOptions {
  /** Units to spend. Default: the `cost` option. */
  cost?: Count;
  /** The longest to wait: seconds, or text such as `'500ms'`. Default: as long as it takes. */
  maxWait?: Duration;
  /** Ends the wait, with the signal's reason. Default: none. */
  signal?: AbortSignal;
}

export interface WrapOptions<Args extends unknown[]> {
  /** The client, or a function of the call's arguments. Default: one key for all calls. */
  key?: ClientKey | ((...args: Args) => ClientKey);
  /** Units that a call spends, or a function of its arguments. Default: the `cost` option. */
  cost?: Count | ((...args: Args) => Count);
  /** The longest to wait: seconds, or text such as `'500ms'`. Default: as long as it takes. */
  maxWait?: Duration;
}

export interface OverrideTarget {
  /** A rule's name. Default: every rule. */
  rule?: string;
  /** One client. Default: everyone. */
  key?: ClientKey;
}

export interface OverrideOptions extends OverrideTarget {
  /** The limit to use instead. */
  limit: Count;
  /** How long it lasts: seconds, or text such as `'1h'`. Default: until it is cleared. */
  for?: Duration;
}

export interface Limiter {
  /** As given, or derived from the settings. */
  readonly name: string;
  /** True while any part of the shared store is down. */
  readonly degraded: boolean;
  /** Spends `cost` if every rule allows it. It resolves for a refusal too. */
  consume(key: ClientKey, cost?: Count, scope?: Scope): Promise<Decision>;
  /** The state now, and whether a request of cost 1 would pass. It spends and creates nothing. */
  peek(key: ClientKey, scope?: Scope): Promise<Decision>;
  /** Waits its turn until admitted, or throws `RateLimitExceeded`. */
  acquire(key: ClientKey, options?: AcquireOptions): Promise<Decision>;
  /** `fn`, with each call acquiring first. A concurrency slot is held until the call ends. */
  wrap<Args extends unknown[], Result, This = unknown>(
    fn: (this: This, ...args: Args) => Awaitable<Result>,
    options?: WrapOptions<Args>,
  ): (this: This, ...args: Args) => Promise<Result>;
  /** Forgets a client's usage, strikes and ban. */
  reset(key: ClientKey): Promise<void>;
  /** Forgets every client of this limiter, and of no other. */
  resetAll(): Promise<void>;
  /** Refuses a client for `duration`: seconds, or text such as `'1h'`. */
  ban(key: ClientKey, duration: Duration): Promise<void>;
  /** Lifts a ban and forgets the client's strikes. Usage stays. */
  unban(key: ClientKey): Promise<void>;
  /** Changes a limit in every process, within 2 seconds. Usage so far stays. */
  override(options: OverrideOptions): Promise<void>;
  /** Removes the override that was set with the same `rule` and `key`. */
  clearOverride(target?: OverrideTarget): Promise<void>;
  /** A listener that throws or rejects harms no request. */
  on<Event extends keyof LimiterEvents>(event: Event, listener: Listener<Event>): this;
  off<Event extends keyof LimiterEvents>(event: Event, listener: Listener<Event>): this;
  /** Finishes what is on its way to the store, and closes what the limiter opened. Your own client stays open. */
  close(): Promise<void>;
}
