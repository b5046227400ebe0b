import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export const LOG_PATH = process.env.WEIR_TRAFFIC_LOG ?? join(__dirname, '../../../shared/traffic/access.log');

export interface Hit {
  /** Epoch milliseconds. */
  at: number;
  address: string;
  path: string;
  status: number;
}

const LINE = /^(\S+) \S+ \S+ \[(\d+)\/(\w+)\/(\d+):(\S+) (\S+)\] "\S+ (\S+)[^"]*" (\d+)/;

export function inTimeOrder(hits: Hit[]): Hit[] {
  return hits.toSorted((a, b) => a.at - b.at);
}

/** The log's requests, split where the hour of the middle one begins. */
export function readHalves(): { first: Hit[]; second: Hit[] } {
  const lines = readFileSync(LOG_PATH, 'utf8').trimEnd().split('\n');
  const hits = inTimeOrder(
    lines.map((line) => {
      const [, address, day, month, year, time, zone, path, status] = LINE.exec(line) ?? [];
      if (!address) throw new Error(`Not in combined log format: ${line}`);
      return { at: Date.parse(`${day} ${month} ${year} ${time} ${zone}`), address, path, status: Number(status) };
    }),
  );
  const middle = new Date(hits[Math.floor(hits.length / 2)].at).setUTCMinutes(0, 0);
  return { first: hits.filter(({ at }) => at < middle), second: hits.filter(({ at }) => at >= middle) };
}
