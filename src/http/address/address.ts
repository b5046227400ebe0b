import { isIPv4, isIPv6 } from 'node:net';

/** IPv4 as its usual text, which is also its key. IPv6 as its eight 16-bit groups. */
export type Address = string | number[];

const MAPPED_PREFIX = '::ffff:';
const LONGEST_SPELLING = 100;

/** Loaded for the first IPv6 client, since it would add a tenth to the time that an import takes. */
const ipaddr = (): typeof import('ipaddr.js') => require('ipaddr.js');

function ipv4From(high: number, low: number): string {
  return `${high >> 8}.${high & 255}.${low >> 8}.${low & 255}`;
}

/** Where an IPv6 address stands for an IPv4 client, that client. A subnet of these would hold many strangers. */
function embeddedIPv4([a, b, c, d, e, f, g, h]: number[]): string | undefined {
  const isMapped =
    a === 0 && b === 0 && c === 0 && d === 0 && (e === 0 || f === 0) && (e + f === 0xffff || (e + f === 0 && g > 0));
  const isNat64 = a === 0x64 && b === 0xff9b && c <= 1 && d === 0 && e === 0 && f === 0;
  if (isMapped || isNat64) return ipv4From(g, h);
  const isTeredo = a === 0x2001 && b === 0;
  return isTeredo ? ipv4From(g ^ 0xffff, h ^ 0xffff) : undefined;
}

/** Reads any spelling of an address, with or without a port, brackets or a zone. Undefined if it is not one. */
export function parseAddress(given: string): Address | undefined {
  if (isIPv4(given)) return given;
  if (given.startsWith(MAPPED_PREFIX) && isIPv4(given.slice(MAPPED_PREFIX.length)))
    return given.slice(MAPPED_PREFIX.length);

  const text = given.trim();
  if (text.length > LONGEST_SPELLING) return undefined;
  const host = /^\[(.*)\](?::[\w.-]+)?$/.exec(text)?.[1] ?? /^([\d.]+):[\w.-]+$/.exec(text)?.[1] ?? text;
  if (/^[\d.]+$/.test(host)) {
    // Zeros in front are padding. Some parsers would take them for octal.
    const decimal = host.replace(/\b0+(?=\d)/g, '');
    return isIPv4(decimal) ? decimal : undefined;
  }
  const bare = host.replace(/%.*/s, '');
  if (!isIPv6(bare)) return undefined;
  const groups = ipaddr().IPv6.parse(bare).parts;
  return embeddedIPv4(groups) ?? groups;
}

/** The groups of an IPv6 address, with all but the first `bits` cleared. */
export function maskGroups(groups: number[], bits: number): number[] {
  return groups.map((group, index) => group & ~(0xffff >> Math.min(16, Math.max(0, bits - 16 * index))));
}

export function addressText(address: Address): string {
  return typeof address === 'string' ? address : new (ipaddr().IPv6)(address).toRFC5952String();
}

/** The key of the client at an address: `192.0.2.1`, or `2001:db8:1:100::/56`. */
export function addressId(address: Address, ipv6Subnet: number): string {
  if (typeof address === 'string') return address;
  const network = maskGroups(address, ipv6Subnet);
  if (ipv6Subnet > 64) return `${addressText(network)}/${ipv6Subnet}`;
  // The longest run of zeros is then the last, which spares the search for it.
  const groups = network.slice(0, network.findLastIndex((group) => group !== 0) + 1);
  return `${groups.map((group) => group.toString(16)).join(':')}::/${ipv6Subnet}`;
}
