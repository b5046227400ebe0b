import type { Operation, StoreCheck } from '../contract';

// The other side of this wire format is driver.lua, which lists its fields.

/** An operation as Redis needs it. */
export interface Call {
  operation: Operation;
  keys: string[];
  /** By the user's clock, if there is one. */
  now: number | undefined;
}

export interface Batch {
  keys: string[];
  /** The script's argument, but for the fields that change each time that it is sent. */
  text: string;
}

function encodeCheck(check: StoreCheck): string {
  let rare = '';
  if (check.shadow) rare += ',"shadow":true';
  if (check.blameless) rare += ',"blameless":true';
  if (check.steps) rare += `,"steps":[${check.steps}]`;
  if (check.admittedAt !== undefined) rare += `,"admittedAt":${check.admittedAt}`;
  if (check.reserved !== undefined) rare += `,"reserved":${check.reserved}`;
  if (check.banMs !== undefined) rare += `,"banMs":${check.banMs}`;
  if (check.patienceMs !== undefined) rare += `,"patienceMs":${check.patienceMs}`;
  const { algorithm, limit, windowMs, capacity, cost } = check;
  const log = algorithm.keepsLog ? 'log' : '';
  return [algorithm.name, log, limit, windowMs, capacity, cost, rare && `{${rare.slice(1)}}`, ''].join('\0');
}

/** Most calls have the checks of the one before, in this batch or the last. */
let latest = { checks: [] as StoreCheck[], text: '', hasLog: false };

function encodeChecks(checks: StoreCheck[]): typeof latest {
  if (checks !== latest.checks) {
    const text = [checks.length, '\0', ...checks.map(encodeCheck)].join('');
    latest = { checks, text, hasLog: checks.some(({ algorithm }) => algorithm.keepsLog) };
  }
  return latest;
}

function sameShape(one: Call, other: Call): boolean {
  return (
    one.operation.checks === other.operation.checks &&
    one.operation.step === other.operation.step &&
    one.now === other.now
  );
}

/** How many times in a row the call at `start` is made. */
function repeatsAt(calls: Call[], start: number): number {
  const { clients } = calls[start].operation;
  let end = start + 1;
  for (; end < calls.length && sameShape(calls[start], calls[end]); end++) {
    const others = calls[end].operation.clients;
    for (let i = 0; i < clients.length; i++) if (clients[i] !== others[i]) return end - start;
  }
  return end - start;
}

/** Says each key once, however many calls use it. A call that is repeated, as for a hot key, is loaded once too. */
export function encodeBatch(calls: Call[]): Batch {
  const keys = new KeyList(calls.length > 1);
  let runs = '';
  let hasLog = false;
  for (let next = 0; next < calls.length; ) {
    const first = calls[next];
    const repeats = repeatsAt(calls, next);
    let sets = 0;
    do {
      keys.add(calls[next].keys);
      sets++;
      next += repeats;
    } while (next < calls.length && sameShape(first, calls[next]) && repeatsAt(calls, next) === repeats);
    const checks = encodeChecks(first.operation.checks);
    runs += `${first.operation.step}\0${first.now ?? ''}\0${sets}\0${repeats}\0${checks.text}`;
    hasLog ||= checks.hasLog;
  }
  return { keys: keys.distinct, text: `${hasLog ? 'log' : ''}\0${keys.uses}\0${runs}` };
}

/** The script's argument. A batch with no sequence number leaves no receipt. */
export function argumentFor({ text }: Batch, sequence: number | undefined): string {
  return `${sequence ?? ''}\0${Date.now()}\0${text}`;
}

class KeyList {
  readonly distinct: string[] = [];
  /** From 1, as Lua counts. */
  private readonly numbers: Map<string, number> | undefined;
  private readonly used: number[] = [];

  constructor(mayRepeat: boolean) {
    this.numbers = mayRepeat ? new Map() : undefined;
  }

  get uses(): string {
    return this.used.length > this.distinct.length ? `[${this.used}]` : '';
  }

  add(keys: string[]): void {
    for (const key of keys) {
      let number = this.numbers?.get(key);
      if (number === undefined) {
        number = this.distinct.push(key);
        this.numbers?.set(key, number);
      }
      this.used.push(number);
    }
  }
}
