import type { Decision } from '../../../limiter';
import { listLimiters, post, readStatus } from './api';
import { createChart } from './chart';
import { byId, onSubmit } from './dom';
import { type Handlers, showClient, showLimiters, showStatus, showUnreachable } from './views';

const REFRESH_MS = 2000;
const TOAST_MS = 6000;

const drawChart = createChart(byId('chart'));
const range = byId<HTMLSelectElement>('range');
const lookup = byId<HTMLFormElement>('lookup');
const field = (name: string): HTMLInputElement => lookup.elements.namedItem(name) as HTMLInputElement;

/** What is on the screen, and so what the buttons act on. */
const shown: { limiter: string; client?: { key: string; plan?: string } } = { limiter: '' };
let latestRefresh = 0;
let toastTimer = 0;

function toast(tone: 'good' | 'bad', text: string): void {
  const box = Object.assign(byId('toast'), { className: tone, textContent: text, hidden: false });
  window.clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => Object.assign(box, { hidden: true }), TOAST_MS);
}

async function refresh(): Promise<void> {
  const turn = ++latestRefresh;
  try {
    const limiters = await listLimiters();
    const wanted = new URLSearchParams(location.hash.slice(1)).get('limiter');
    const { id } = limiters.find((limiter) => limiter.id === wanted) ?? limiters[0];
    const client = id === shown.limiter ? shown.client : undefined;
    const [status, decision] = await Promise.all([
      readStatus(id, range.value),
      client && post<Decision>(id, 'inspect', client),
    ]);
    if (turn !== latestRefresh) return;
    Object.assign(shown, { limiter: id, client });
    document.title = `${id} · Rate limits`;
    showLimiters(limiters, id);
    showStatus(status, handlers);
    showClient(decision);
    drawChart(status);
  } catch (error) {
    if (turn === latestRefresh) showUnreachable((error as Error).message);
  }
}

async function lookUp(key: string): Promise<void> {
  const client = { key, plan: field('plan').value || undefined };
  const { limiter } = shown;
  try {
    const decision = await post<Decision>(limiter, 'inspect', client);
    if (limiter !== shown.limiter) return;
    shown.client = client;
    showClient(decision);
    byId('client').scrollIntoView({ block: 'nearest' });
    // One that is under way would put the previous client back.
    await refresh();
  } catch (error) {
    toast('bad', `Cannot look that up: ${(error as Error).message}`);
  }
}

async function change(action: string, body: object, done: string): Promise<void> {
  try {
    await post(shown.limiter, action, body);
    toast('good', done);
  } catch (error) {
    toast('bad', `Failed: ${(error as Error).message}`);
  }
  await refresh();
}

function changeClient(action: string, fields: object, done: string): void {
  if (shown.client) void change(action, { ...fields, key: shown.client.key }, done);
}

const handlers: Handlers = {
  pickClient: (key) => {
    field('key').value = key;
    void lookUp(key);
  },
  clearOverride: ({ rule, client }) =>
    void change('clear-override', { rule: rule || undefined, key: client || undefined }, 'The override is cleared.'),
};

onSubmit('lookup', ({ key = '' }) => void lookUp(key));
onSubmit('ban', (fields) => changeClient('ban', fields, 'The client is banned.'));
onSubmit('client-override', (fields) => changeClient('override', fields, "The client's limit is changed."));
onSubmit('override', (fields) => {
  const question = `Set ${fields.rule ?? 'every rule'} of ${shown.limiter} to ${fields.limit}, for everyone?`;
  if (window.confirm(question)) void change('override', fields, 'The limit is changed for everyone.');
});
byId('unban').addEventListener('click', () => changeClient('unban', {}, 'The client is not banned now.'));
byId('reset').addEventListener('click', () => changeClient('reset', {}, "The client's usage is reset."));
field('plan').addEventListener('change', () => shown.client && lookUp(shown.client.key));
range.addEventListener('change', refresh);
window.addEventListener('hashchange', refresh);

async function keepRefreshing(): Promise<void> {
  if (!document.hidden) await refresh();
  window.setTimeout(keepRefreshing, REFRESH_MS);
}

void keepRefreshing();
