// What the page and the command both say of a client. It runs in the browser too.
import type { Cause, ClientReport } from './reports';

const CAUSES: Record<Cause['kind'], string> = {
  limit: 'Over the limit',
  'in flight': 'Too many requests at once',
  lockout: 'Locked out',
  'manual ban': 'Banned by an operator',
  'earned ban': 'Banned for repeated refusals',
  deny: "In the app's deny list",
};

export function causeText({ kind, rule, override }: Cause): string {
  const overridden = override ? `, which an override sets to ${override.limit.toLocaleString('en')}` : '';
  return CAUSES[kind] + (rule === null ? '' : ` (${rule}${overridden})`);
}

export function standingText({ outcome, problem, isSeen, linkedCauses, allowed, degraded }: ClientReport): string {
  if (problem) return 'Not an address';
  if (!allowed) return outcome === 'banned' ? 'Banned' : 'Refused';
  if (linkedCauses.length > 0) return 'Refused under another key';
  if (!isSeen) return degraded ? 'Unknown while the store is down' : 'No usage recorded';
  return outcome === 'unknown' ? 'Limits unknown' : 'Allowed';
}
