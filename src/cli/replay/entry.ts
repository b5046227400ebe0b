import { parseAddress } from '../../http';

export const HOST_NAME = /^(?:[\w-]{1,63}\.){0,16}[a-z][\w-]{0,62}$/i;

/** What a line of a log says about a request. */
export interface Entry {
  /** An address, a host name, or a list of addresses as in X-Forwarded-For. */
  client?: string;
  /** X-Forwarded-For, where the log has it beside the client. */
  forwardedFor?: string;
  /** In epoch milliseconds. */
  time?: number;
  /** In a format with named fields, those that the client and the time came from. */
  clientField?: string;
  timeField?: string;
}

/** The addresses in a list. Words such as `unknown`, which some proxies write, are left out. */
export function addressesIn(list: string): string[] {
  return list
    .split(',')
    .map((item) => item.trim())
    .filter((item) => parseAddress(item) !== undefined);
}

export function hasAddress(list: string): boolean {
  return parseAddress(list) !== undefined || addressesIn(list).length > 0;
}
