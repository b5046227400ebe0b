// The shapes of what the admin API and the command answer with. Only types, since the dashboard reads them too.
import type { Override } from '../store';
import type { Outcome } from './outcomes';

export type Counts = Record<Outcome, number>;

/** The decisions of one step of time, which starts `at` this many epoch milliseconds. */
export type TrafficPoint = Counts & { at: number };

export interface ClientCount {
  key: string;
  /** Never too high. It can be low when there are more clients than are tracked. */
  count: number;
}

export interface TopClients {
  heaviest: ClientCount[];
  mostRefused: ClientCount[];
}

export interface RuleReport {
  name: string;
  algorithm: string;
  /** Null if a function works it out. */
  limit: number | null;
  /** Such as `minute` or `calendar month`. Null for a limit on requests in flight. */
  per: string | null;
  key: string;
  shadow: boolean;
  /** The plans that it applies under; none if the limiter has none. */
  plans: string[];
  /** The methods that it applies to; none if it applies to all. */
  methods: string[];
}

export interface LimiterReport {
  name: string;
  rules: RuleReport[];
  plans: string[];
  overrides: Override[];
}

export interface StoreReport {
  kind: 'memory' | 'redis' | 'other';
  up: boolean;
  /** Of a round trip to Redis, just now. */
  latencyMs: number | null;
}

export interface LimiterSummary {
  /** Its name, with a number if an earlier limiter has the same. */
  id: string;
  degraded: boolean;
  lastFiveMinutes: Counts;
}

export interface LimiterStatus extends LimiterReport, TopClients {
  now: number;
  store: StoreReport;
  /** Whose decisions the traffic and the top clients are of. */
  source: 'fleet' | 'process';
  stepMs: number;
  traffic: TrafficPoint[];
}
