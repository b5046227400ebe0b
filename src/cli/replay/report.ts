import { perDuration } from '../../base';
import { counted, joined } from '../../ops';
import { table } from '../output';
import type { FormatRead } from './log-reader';
import { WHOLE_SHARE } from './suggest';
import type { Tally } from './tally';

export interface Report {
  requests: number;
  skipped: number;
  formats: FormatRead[];
  windowMs: number;
  /** At the limit that was given. */
  given?: Tally;
  /** At the lowest limits that leave `share` of the clients untouched. */
  suggested?: Tally & { share: number };
}

/** `listsClients` adds the clients most affected by the limit that was given. */
export function reportData({ requests, skipped, formats, given, suggested }: Report, listsClients: boolean): object {
  const isPlain = formats.every(({ name, forwarded }) => name === 'common' && forwarded === 0);
  const results = given?.results ?? [];
  const mostAffected = given?.mostAffected.map(({ refused, ...client }) => ({
    ...client,
    refused: Object.fromEntries(results.map(({ algorithm }, i) => [algorithm, refused[i]])),
  }));
  return {
    requests,
    skipped,
    formats: isPlain ? undefined : formats.map(({ title, ...format }) => format),
    results: results.map(({ algorithm, refused, clientsRefused }) => ({ algorithm, refused, clientsRefused })),
    mostAffected: listsClients ? mostAffected : undefined,
    suggestions: suggested?.results,
  };
}

function percent(part: number, whole: number): string {
  const share = (100 * part) / whole;
  return (part > 0 && share < 0.1 ? '<0.1%' : `${share.toFixed(1)}%`).padStart(6);
}

function tallyLines({ clients, results, mostAffected }: Tally, requests: number): string[] {
  const totals = table(
    ['algorithm', 'limit', 'refused', ' share', 'clients refused', ' share'],
    results.map(({ algorithm, limit, refused, clientsRefused }) => [
      algorithm,
      limit,
      refused,
      percent(refused, requests),
      clientsRefused,
      percent(clientsRefused, clients),
    ]),
  );
  if (mostAffected.length === 0) return totals;
  const worst = table(
    ['client', 'requests', ...results.map(({ algorithm }) => algorithm)],
    mostAffected.map((affected) => [affected.client, affected.requests, ...affected.refused]),
  );
  return [...totals, '', 'Refusals of the clients most affected:', ...worst];
}

function formatLine({ title, requests, clientField, timeField, forwarded }: FormatRead, total: number): string {
  const facts = joined(
    ', ',
    requests < total && counted(requests, 'request'),
    clientField && `client from ${clientField}`,
    timeField && `time from ${timeField}`,
    forwarded > 0 && `X-Forwarded-For used for ${counted(forwarded, 'request')}`,
  );
  return `Format: ${joined('; ', title, facts)}.`;
}

export function reportLines({ requests, skipped, formats, windowMs, given, suggested }: Report): string[] {
  const { clients } = (given ?? suggested) as Tally;
  const window = perDuration(windowMs);
  const unread = skipped > 0 ? `; ${counted(skipped, 'line')} skipped` : '';
  const lines = [`${counted(requests, 'request')} from ${counted(clients, 'client')}${unread}.`];
  lines.push(...formats.map((format) => formatLine(format, requests)));
  if (given) {
    lines.push('', `At ${counted(given.results[0].limit, 'request')} per ${window}:`, ...tallyLines(given, requests));
  }
  if (suggested) {
    const share = (100 * suggested.share) / WHOLE_SHARE;
    const heading = `The lowest limits per ${window} that leave ${share}% of clients untouched:`;
    lines.push('', heading, ...tallyLines(suggested, requests));
  }
  return lines;
}
