import * as v from 'valibot';
import { is, MOST_PUBLISHED_ADDRESSES } from '../../config';
import { type Address, maskGroups, parseAddress } from './address';

interface Range {
  text: string;
  address: Address;
  bits: number;
}

/** The names that Express's `trust proxy` knows. */
const NAMED_RANGES = new Map([
  ['loopback', ['127.0.0.0/8', '::1']],
  ['linklocal', ['169.254.0.0/16', 'fe80::/10']],
  ['uniquelocal', ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', 'fc00::/7']],
]);

function parseRange(text: string): Range | undefined {
  const [, host = '', length] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(text) ?? [];
  const address = parseAddress(host);
  if (address === undefined) return undefined;
  const width = typeof address === 'string' ? 32 : 128;
  // `::ffff:10.0.0.0/104` is `10.0.0.0/8`.
  const bits = length === undefined ? width : Number(length) - (width === 32 && host.includes(':') ? 96 : 0);
  return bits >= 0 && bits <= width ? { text, address, bits } : undefined;
}

function ipv4Number(address: string): number {
  let number = 0;
  let octet = 0;
  for (let i = 0; i < address.length; i++) {
    const isDot = address[i] === '.';
    if (isDot) number = (number + octet) * 256;
    octet = isDot ? 0 : octet * 10 + address.charCodeAt(i) - 48;
  }
  return number + octet;
}

/** What all addresses with the same first `bits` have in common. */
function networkOf(address: Address, bits: number): string | number {
  if (typeof address !== 'string') return String.fromCharCode(...maskGroups(address, bits));
  return bits === 0 ? 0 : ipv4Number(address) >> (32 - bits);
}

/** Addresses and CIDRs. A look-up costs one probe for each prefix length in use, however long the list is. */
export class AddressSet {
  private readonly ipv4 = new Map<number, Set<string | number>>();
  private readonly ipv6 = new Map<number, Set<string | number>>();
  /** The entries as text, for the `weir` command. Undefined if there are too many to publish. */
  readonly entries: string[] | undefined;

  constructor(ranges: Range[]) {
    this.entries = ranges.length <= MOST_PUBLISHED_ADDRESSES ? ranges.map(({ text }) => text) : undefined;
    for (const { address, bits } of ranges) {
      const byLength = typeof address === 'string' ? this.ipv4 : this.ipv6;
      byLength.set(bits, (byLength.get(bits) ?? new Set<string | number>()).add(networkOf(address, bits)));
    }
  }

  has(address: Address): boolean {
    for (const [bits, networks] of typeof address === 'string' ? this.ipv4 : this.ipv6) {
      if (networks.has(networkOf(address, bits))) return true;
    }
    return false;
  }
}

/** One entry may hold several, apart by commas or spaces, as a list from the environment does. */
const ranges = is.reading((value) => {
  if (typeof value !== 'string') return undefined;
  const words = value.toLowerCase().match(/[^\s,]+/g) ?? [];
  const parsed = words.flatMap((word) => NAMED_RANGES.get(word) ?? word).map(parseRange);
  return parsed.length > 0 && parsed.every((range) => range !== undefined) ? parsed : undefined;
}, "use an address or a CIDR, such as '192.0.2.1' or '10.0.0.0/8'");

export const addressSet: v.GenericSchema<unknown, AddressSet> = v.pipe(
  v.lazy((value) => (Array.isArray(value) && value.length === 0 ? v.array(ranges) : is.oneOrMore(ranges, 1_000_000))),
  v.transform((lists) => new AddressSet(lists.flat())),
);

/** 100.64.0.0/10 is what clouds and meshes use when 10.0.0.0/8 runs out. */
const PRIVATE_RANGES = [...NAMED_RANGES.values(), '100.64.0.0/10'].flat();
/** A set for IPv4 and one for IPv6, each made on first use, since Node takes 4 ms to compile its pattern for IPv6. */
const privateSets: { ipv4?: AddressSet; ipv6?: AddressSet } = {};

/** Whether a hop cannot be on the public internet. */
export function isPrivate(address: Address): boolean {
  const family = typeof address === 'string' ? 'ipv4' : 'ipv6';
  const isOfFamily = (text: string): boolean => text.includes(family === 'ipv4' ? '.' : ':');
  privateSets[family] ??= new AddressSet(PRIVATE_RANGES.filter(isOfFamily).map(parseRange) as Range[]);
  return privateSets[family].has(address);
}
