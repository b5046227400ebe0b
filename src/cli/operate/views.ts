import ms from 'ms';
import type { Decision } from '../../limiter';
import type { LimiterReport, RuleReport, TopClients, Usage } from '../../ops';
import type { Override } from '../../store';
import { type Cell, formatNumber, table } from '../output';

export interface TopReport extends TopClients {
  limiter: string;
  usage: Usage[];
}

function span(milliseconds: number): string {
  return ms(milliseconds, { long: true });
}

function ruleCells({ name, limit, per, algorithm, key, shadow, plans, methods }: RuleReport): Cell[] {
  const amount = `${limit === null ? 'computed' : formatNumber(limit)} ${per === null ? 'at once' : `per ${per}`}`;
  return [name, shadow ? `${amount} (shadow)` : amount, algorithm, key, [...plans, ...methods].join(', ') || 'all'];
}

function overrideCells({ rule, client, limit, until }: Override): Cell[] {
  return [
    rule || '(all)',
    client || '(everyone)',
    limit,
    until === null ? 'when unset' : `in ${span(until - Date.now())}`,
  ];
}

/** A titled table, or nothing if it has no rows. */
function section(title: string, headings: string[], rows: Cell[][]): string[] {
  return rows.length > 0 ? ['', title, ...table(headings, rows)] : [];
}

export function listView(limiters: LimiterReport[]): string[] {
  const rules = limiters.flatMap(({ name, rules }) => rules.map((rule) => [name, ...ruleCells(rule)]));
  const overrides = limiters.flatMap(({ name, overrides }) => overrides.map((each) => [name, ...overrideCells(each)]));
  return [
    ...table(['LIMITER', 'RULE', 'LIMIT', 'ALGORITHM', 'COUNTS BY', 'APPLIES TO'], rules),
    ...section('Overrides', ['LIMITER', 'RULE', 'CLIENT', 'LIMIT', 'ENDS'], overrides),
  ];
}

export function topView({ limiter, usage, mostRefused }: TopReport): string[] {
  const used = usage.map(({ key, rule, used, limit, banned }) => [
    key,
    rule,
    used,
    limit ?? '?',
    banned ? 'banned' : '',
  ]);
  const refused = mostRefused.map(({ key, count }) => [key, count]);
  return [
    ...(used.length === 0 ? ['', `${limiter}: no client has used anything.`] : []),
    ...section(`${limiter}: most used now`, ['CLIENT', 'RULE', 'USED', 'LIMIT', ''], used),
    ...section(`${limiter}: most refused in the last 5 minutes`, ['CLIENT', 'REFUSED'], refused),
  ];
}

function standing({ outcome, retryAfterMs }: Decision): string {
  if (outcome === 'allowed') return 'is allowed';
  if (outcome === 'shadow') return 'is allowed, though over a limit in shadow';
  const state = outcome === 'banned' ? 'is banned' : 'is refused';
  return Number.isFinite(retryAfterMs) ? `${state} for ${span(retryAfterMs)}` : `${state}, and waiting will not help`;
}

export function decisionView(decision: Decision): string[] {
  const rows = decision.rules.map(({ name, limit, remaining, resetMs }) => {
    return [name, limit, remaining, resetMs > 0 ? `in ${span(resetMs)}` : 'now'];
  });
  return [`${decision.key} ${standing(decision)}.`, '', ...table(['RULE', 'LIMIT', 'LEFT', 'WHOLE AGAIN'], rows)];
}
