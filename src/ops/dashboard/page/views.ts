import type { Decision } from '../../../limiter';
import type { Override } from '../../../store';
import type { ClientCount, Counts, LimiterStatus, LimiterSummary, RuleReport } from '../../reports';
import { barRow, button, byId, element, fill, table } from './dom';
import { amount, OUTCOME_LABELS, percent, span, visible } from './wording';

export interface Handlers {
  pickClient(key: string): void;
  clearOverride(override: Override): void;
}

const STORE_NAMES = { memory: 'Counting in the process', redis: 'Redis', other: 'The store' };

function totalOf({ allowed, refused, banned, shadow }: Counts): number {
  return allowed + refused + banned + shadow;
}

function setBadge(id: string, tone: string, text: string): void {
  Object.assign(byId(id), { className: `badge ${tone}`, textContent: text });
}

function showAlert(text: string): void {
  Object.assign(byId('alert'), { hidden: text === '', textContent: text });
}

export function showUnreachable(cause: string): void {
  setBadge('store', 'bad', 'Not updating');
  showAlert(`These figures are out of date. Trying again. The cause: ${cause}`);
}

export function showLimiters(limiters: LimiterSummary[], currentId: string): void {
  const links = limiters.map(({ id, degraded, lastFiveMinutes: counts }) => {
    const [refused, total] = [counts.refused + counts.banned, totalOf(counts)];
    const figures = total > 0 ? `${percent(refused, total)} refused of ${amount(total)}` : 'No traffic';
    const note = element('small', degraded || refused > 0 ? 'bad' : '', degraded ? 'Store down' : figures);
    const link = element('a', '', id, note);
    link.href = `#${new URLSearchParams({ limiter: id })}`;
    link.setAttribute('aria-current', String(id === currentId));
    return link;
  });
  fill(byId('limiters'), links);
}

function showStore({ store: { kind, up, latencyMs }, source }: LimiterStatus): void {
  const name = STORE_NAMES[kind];
  const latency = up && latencyMs !== null ? ` · ${amount(latencyMs)} ms` : '';
  setBadge('store', up ? 'good' : 'bad', kind === 'memory' ? name : `${name} is ${up ? 'up' : 'down'}${latency}`);
  showAlert(up ? '' : `${name} is down, so each process decides alone. These figures are of one process.`);
  byId('source').textContent = source === 'fleet' ? 'all processes' : 'this process';
}

function showTotals({ traffic }: LimiterStatus): void {
  const total = traffic.reduce((sum, point) => sum + totalOf(point), 0);
  const tiles = OUTCOME_LABELS.map(([outcome, label]) => {
    const count = traffic.reduce((sum, point) => sum + point[outcome], 0);
    const figure = element('dd', '', `${amount(count)} `, element('small', '', percent(count, total)));
    return element('div', outcome, element('dt', '', label), figure);
  });
  fill(byId('totals'), tiles);
}

function clientLink(key: string, { pickClient }: Handlers): Node {
  return button('link', element('code', '', visible(key)), () => pickClient(key));
}

function showRanking(id: string, tone: string, clients: ClientCount[], handlers: Handlers): void {
  const rows = clients.map(({ key, count }) =>
    barRow(tone, clientLink(key, handlers), amount(count), count / clients[0].count),
  );
  fill(byId(id), rows.length > 0 ? rows : [element('p', 'quiet', 'Nobody.')]);
}

function ruleCells({ name, limit, per, algorithm, key, shadow, plans, methods }: RuleReport): string[] {
  const quota = `${limit === null ? 'computed' : amount(limit)} ${per === null ? 'at once' : `per ${per}`}`;
  return [
    name,
    shadow ? `${quota} (shadow)` : quota,
    algorithm,
    key,
    [...plans, ...methods].join(', ') || 'all requests',
  ];
}

function showLimits({ rules, overrides, plans, now }: LimiterStatus, handlers: Handlers): void {
  fill(byId('rules'), [table(['Rule', 'Limit', 'Algorithm', 'Counts by', 'Applies to'], rules.map(ruleCells))]);
  const rows = overrides.map((override) => [
    override.client === '' ? 'Everyone' : clientLink(override.client, handlers),
    override.rule || 'All rules',
    amount(override.limit),
    override.until === null ? 'When cleared' : `In ${span(override.until - now)}`,
    button('', 'Clear', () => handlers.clearOverride(override)),
  ]);
  const none = element('p', 'quiet', 'None. The limits are as the app sets them.');
  fill(byId('overrides'), [rows.length > 0 ? table(['Client', 'Rule', 'Limit', 'Ends', ''], rows) : none]);

  const names = [...new Set(rules.map(({ name }) => name))];
  for (const select of document.querySelectorAll<HTMLSelectElement>('select[name=rule]')) {
    const options = names.map((name) => new Option(name, name));
    fill(select, names.length > 1 ? [...options, new Option('All rules', '')] : [new Option('All rules', '')]);
  }
  const planField = byId('plan-field');
  planField.hidden = plans.length === 0;
  fill(
    planField.querySelector('select') as HTMLElement,
    plans.map((plan) => new Option(plan, plan)),
  );
}

export function showStatus(status: LimiterStatus, handlers: Handlers): void {
  showStore(status);
  showTotals(status);
  showRanking('most-refused', 'refused', status.mostRefused, handlers);
  showRanking('heaviest', 'allowed', status.heaviest, handlers);
  showLimits(status, handlers);
}

function standingOf({ outcome, retryAfterMs }: Decision): [tone: string, text: string] {
  // JSON has no infinity, and sends null.
  const wait = Number.isFinite(retryAfterMs) ? ` for ${span(retryAfterMs)}` : '';
  if (outcome === 'allowed') return ['good', 'Allowed'];
  if (outcome === 'shadow') return ['shadow', 'Would be refused'];
  return outcome === 'banned' ? ['banned', `Banned${wait}`] : ['refused', `Refused${wait}`];
}

export function showClient(decision: Decision | undefined): void {
  byId('found').hidden = !decision;
  byId('client-hint').hidden = Boolean(decision);
  if (!decision) return;
  byId('found-key').textContent = visible(decision.key);
  setBadge('standing', ...standingOf(decision));
  const rows = decision.rules.map(({ name, limit, remaining, resetMs }) => {
    const label = element('span', '', `${name} `, element('small', '', resetMs > 0 ? `whole in ${span(resetMs)}` : ''));
    return barRow('good', label, `${amount(remaining)} of ${amount(limit)} left`, limit > 0 ? remaining / limit : 0);
  });
  const doubt = decision.degraded ? [element('p', 'quiet', 'The store is down: this is what one process knows.')] : [];
  fill(byId('quota'), [...rows, ...doubt]);
}
