import type { Socket } from 'node:net';
import type { Request } from 'express';
import parseForwarded from 'forwarded-parse';
import { LRUCache } from 'lru-cache';
import { WeirError } from '../base/errors';
import { detach } from '../base/text';
import { type Address, addressId, parseAddress } from './address';
import { type AddressSet, PRIVATE_ADDRESSES } from './address-set';

export const MAX_HOPS = 32;
/** The one key of all clients whose address cannot be told. */
const NO_ADDRESS = '@unknown';
const CACHED_ADDRESSES = 10_000;

/** An address, and the key of the client there. */
export interface Located {
  address: Address | undefined;
  id: string;
}

const NOWHERE: Located = { address: undefined, id: NO_ADDRESS };

/** Whether to believe what the proxy at `address` says. Hop 0 is the socket's peer. */
type Trust = (address: Address, hop: number) => boolean;

export interface AddressSettings {
  trustProxy?: number | AddressSet;
  ipHeader?: string;
  ipv6Subnet: number;
}

const trustOneHop: Trust = (_address, hop) => hop === 0;
const trustPrivateHops: Trust = (address, hop) => hop === 0 || PRIVATE_ADDRESSES.has(address);

function isUnixSocket(socket: Socket | undefined): boolean {
  return typeof (socket as { server?: { address?(): unknown } } | undefined)?.server?.address?.() === 'string';
}

function forwardedFor(element: string): string {
  try {
    return parseForwarded(element.trim())[0].for ?? '';
  } catch {
    return '';
  }
}

function addressIn(header: string, element: string): string {
  if (header === 'forwarded') return forwardedFor(element);
  // CloudFront always adds the port, and puts no brackets round IPv6, where a port could pass for the last group.
  return header === 'cloudfront-viewer-address' ? element.replace(/:\d+$/, '') : element;
}

/** Finds the address of a request's client, believing only the proxies that it has been told to. */
export class AddressFinder {
  private readonly header: string;
  private readonly ownTrust: Trust | undefined;
  /** Reading IPv6 takes microseconds, and a client seldom comes once. */
  private cache: LRUCache<string, Located> | undefined;

  constructor(
    private readonly settings: AddressSettings,
    private readonly warn: (message: string) => void,
  ) {
    const { trustProxy, ipHeader = 'x-forwarded-for' } = settings;
    this.header = ipHeader;
    if (typeof trustProxy === 'number') this.ownTrust = (_address, hop) => hop < trustProxy;
    else this.ownTrust = trustProxy && ((address) => trustProxy.has(address));
  }

  /** With `assumeProxy`, one hop is trusted unless `trustProxy` says otherwise, whatever Express's setting is. */
  find(req: Request, assumeProxy: boolean): Located {
    const peer = this.locate(req.socket?.remoteAddress ?? '');
    const forwarded = req.headers[this.header];
    const trust = forwarded ? (this.ownTrust ?? (assumeProxy ? trustOneHop : this.expressTrust(req))) : undefined;
    const client = trust ? this.follow(String(forwarded), peer, trust, req.socket) : peer;
    if (client) return client;
    this.warn(
      `a request came with no address, as on a Unix socket with no trusted proxy. All such share the key '${NO_ADDRESS}'.`,
    );
    return NOWHERE;
  }

  locate(text: string): Located | undefined {
    const cached = this.cache?.get(text);
    if (cached) return cached;
    const address = parseAddress(text);
    if (address === undefined) return undefined;
    const located = { address, id: addressId(address, this.settings.ipv6Subnet) };
    if (typeof address !== 'string' && text.length < 64) {
      // By size, since with `max` it would allocate all its room at once.
      this.cache ??= new LRUCache({ maxSize: CACHED_ADDRESSES, sizeCalculation: () => 1 });
      this.cache.set(detach(text), located);
    }
    return located;
  }

  /**
   * Walks from the right, where our own proxies wrote, and stops at the first hop that is not trusted. What a client
   * wrote further left is never read, so however long or broken that is, it changes nothing.
   */
  private follow(header: string, peer: Located | undefined, trust: Trust, socket: Socket): Located | undefined {
    const isChain = this.header === 'x-forwarded-for' || this.header === 'forwarded';
    // A Unix socket's peer is on this host. A peer that has merely gone could have been anyone.
    let speaker = peer?.address ?? (isUnixSocket(socket) ? '127.0.0.1' : '0.0.0.0');
    let client = peer;
    for (let hop = 0, end = header.length; end > 0 && (isChain || hop === 0) && trust(speaker, hop); ) {
      const start = header.lastIndexOf(',', end - 1);
      const element = header.slice(start + 1, end).trim();
      end = start;
      if (element === '') continue;
      const next = this.locate(addressIn(this.header, element));
      if (!next) break;
      if (++hop > MAX_HOPS) {
        const error = new WeirError(
          'WEIR_TOO_MANY_HOPS',
          `the request came through more than ${MAX_HOPS} trusted proxies.`,
        );
        throw Object.assign(error, { status: 400 });
      }
      client = next;
      speaker = next.address as Address;
    }
    return client;
  }

  private expressTrust({ app }: Request): Trust | undefined {
    const setting: unknown = app?.get('trust proxy');
    if (setting === true) {
      this.warn(
        "Express's `trust proxy` is true, which would let clients choose their own address. Only the peer and private " +
          'hops are trusted. Set it, or `trustProxy`, to the number or addresses of your proxies.',
      );
      return trustPrivateHops;
    }
    if (setting) {
      const trusts: (address: string, hop: number) => boolean = app.get('trust proxy fn');
      return (address, hop) =>
        trusts(typeof address === 'string' ? address : address.map((group) => group.toString(16)).join(':'), hop);
    }
    if (setting !== 0) {
      this.warn(
        `a request had the header ${this.header}, but no proxy is trusted, so it counts under the socket's address. ` +
          "Behind a proxy, set `trustProxy` or Express's `trust proxy`.",
      );
    }
    return undefined;
  }
}
