import type { Maybe } from '../base';
import type { Cost, KeySetting, Operation, Policy, Settings, Subject } from '../config';
import type { Storage } from '../store';
import type { Keeper } from './reservation';
import type { ClientKey, Limiter, Scope } from './types';

/** How a limiter's methods understand the key that they are given. */
export interface Clients {
  /** What to ask for a request from this client. Undefined if that takes a request, and the key is none. */
  operation(
    key: unknown,
    cost: Cost | undefined,
    scope: Scope & Pick<Subject, 'ignoresRoutes'>,
  ): Maybe<Operation> | undefined;
  /** The ids that a rule with this `key` option may have stored the client under. */
  ids(key: ClientKey, setting: KeySetting): Maybe<string[]>;
}

/** A limiter, as the modules that do its rarer work need it. */
export interface Parts extends Keeper {
  readonly name: string;
  readonly settings: Settings;
  readonly policy: Policy;
  readonly storage: Storage;
  readonly clients: Clients;
}

/** What the dashboard, the metrics and the `weir` command may read of a limiter, and do to it. */
export type Inspection = Limiter & Parts;
