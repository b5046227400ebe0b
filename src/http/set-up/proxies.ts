import { withHelp } from '../../base';
import { addressText } from '../address/address';
import { isPrivate } from '../address/address-set';
import { type AddressFinder, type AddressObserver, type ClientAddress, UNKNOWN } from '../address/client-address';
import type { Exchange } from '../exchange';
import { Sample } from './sample';

const FORWARDING_HEADERS = ['x-forwarded-for', 'forwarded', 'cf-connecting-ip', 'true-client-ip', 'x-real-ip'];
/** A CDN or a cloud's load balancer adds one of these to each request. */
const CDN_HEADERS = ['cdn-loop', 'cf-connecting-ip', 'via'];
/** Health checks come from a few addresses, past the proxy. This many are no evidence: a day's worth, at one in 10 seconds. */
const MOST_HEALTH_CHECKS = 10_000;
const MOST_CHECKERS = 3;
/** The evidence is weighed after each round of this many requests, so that a team's own tries before a launch do not dilute it. */
const ROUND = 100;
/** A proxy passes on nearly every request. A client that forges a header sends only some. */
const LEAST_SHARE = 0.8;
const LEAST_VISITORS = 5;
const VISITORS_FOR_EACH_PROXY = 3;
/** A client that forges a CDN's headers has one address, and a CDN has many. */
const LEAST_CDN_ADDRESSES = 3;

const NO_ADDRESS = withHelp(
  "a request came with no address, so all such requests share the key '@unknown'. Behind a proxy, set `trustProxy`. With a web Request, pass its `address`. In a test, give the mock an `ip`.",
  'everyone-is-limited-together',
);
const TRUSTS_ALL = withHelp(
  "Express's `trust proxy` is true (or Fastify's `trustProxy`), which would let clients choose their own address. Only the peer and private hops are trusted. Set it to the addresses of your proxies, or give their number as the limiter's own `trustProxy`.",
  'clients-get-round-the-limit',
);

/** An address that a request's headers give, beyond the one that it was counted under. */
interface Unread {
  visitor: ClientAddress;
  header: string;
  /** How many proxies would have to be trusted to reach it. */
  hops: number;
}

/** The requests that one change of options, such as `trustProxy: 2`, would count under other addresses. */
interface Tally {
  inAll: number;
  inRound: number;
  visitors: Set<string>;
  /** What they were counted under. */
  clients: Set<string>;
}

/** Where a request seems to have come through: a private network, a CDN, or a host on the internet. */
type Source = 'private' | 'cdn' | 'public';

const isPublic = ({ address }: ClientAddress): boolean => address !== undefined && !isPrivate(address);

function isConvincing(source: Source, { inAll, inRound, visitors, clients }: Tally, sample: Sample): boolean {
  if (inRound < LEAST_SHARE * ROUND || visitors.size < LEAST_VISITORS) return false;
  if (source === 'cdn' && clients.size >= LEAST_CDN_ADDRESSES) return true;
  if (visitors.size < VISITORS_FOR_EACH_PROXY * clients.size) return false;
  // One host on the internet may be a proxy or a forger. Only a proxy brings all the traffic, from first to last.
  return source === 'private' || (sample.isFull && inAll >= 0.95 * sample.size);
}

/** What a request has made a limiter say. An app's three limiters see the same fault in it, and one warning is enough. */
const warningsFor = new WeakMap<object, string>();

/** Warns if a limiter counts the address of a proxy, where the headers give those of many visitors. */
export class ProxyEvidence implements AddressObserver {
  readonly sample = new Sample();
  private readonly tallies = new Map<string, Tally>();
  /** The clients that have come with no forwarding header. */
  private readonly direct = new Set<string>();
  private healthChecks = 0;

  /** `warn` says each message once. */
  constructor(private readonly warn: (message: string) => void) {}

  see(finder: AddressFinder, exchange: Exchange, client: ClientAddress, assumeProxy: boolean): void {
    const { trustProxy } = finder.settings;
    const headers = [...new Set([finder.header, ...FORWARDING_HEADERS])].filter((name) => exchange.header(name));
    if (headers.length === 0) this.direct.add(client.id);
    if ((headers.length === 0 && this.takesForHealthCheck(client)) || !this.sample.add(exchange)) return;
    const isUpToFramework = headers.length > 0 && trustProxy === undefined && !assumeProxy;
    const trust = isUpToFramework ? exchange.frameworkTrust() : undefined;
    if (trust === 'all') this.warnOf(exchange, TRUSTS_ALL);

    const hasNoProxy = trustProxy === 0 || trust === 'none';
    const unread = hasNoProxy ? undefined : unreadIn(finder, exchange, client, headers);
    if (unread) this.weigh(finder, exchange, client, unread, trust === 'unset');
    else if (!client.address) this.warnOf(exchange, NO_ADDRESS);
    if (this.sample.size % ROUND === 0) for (const tally of this.tallies.values()) tally.inRound = 0;
  }

  private takesForHealthCheck({ address }: ClientAddress): boolean {
    return address !== undefined && this.direct.size <= MOST_CHECKERS && ++this.healthChecks <= MOST_HEALTH_CHECKS;
  }

  private warnOf({ request }: Exchange, warning: string): void {
    if (warningsFor.get(request as object) !== warning) this.warn(warning);
    warningsFor.set(request as object, warning);
  }

  private weigh(
    finder: AddressFinder,
    exchange: Exchange,
    client: ClientAddress,
    unread: Unread,
    trustsNone: boolean,
  ): void {
    const { visitor, header, hops } = unread;
    const isCdn = isPublic(visitor) && CDN_HEADERS.some((name) => exchange.header(name));
    const source: Source = !isPublic(client) ? 'private' : isCdn ? 'cdn' : 'public';
    // Any client can put an address before its own, so beyond a trusted proxy only a private hop or a CDN is evidence.
    if (source === 'public' && hops > 1) return;
    const kind = `${source} ${header} ${hops}`;
    const tally = this.tallies.get(kind) ?? { inAll: 0, inRound: 0, visitors: new Set(), clients: new Set() };
    this.tallies.set(kind, tally);
    tally.inAll++;
    tally.inRound++;
    tally.visitors.add(visitor.id);
    tally.clients.add(client.id);

    const isRoundOver = this.sample.size % ROUND === 0;
    const isProven =
      !client.address ||
      ((trustsNone || header === finder.header) && this.isPlainlyProxy(finder, exchange, client, trustsNone)) ||
      (isRoundOver && isConvincing(source, tally, this.sample));
    if (!isProven) return;
    this.sample.close();
    this.warnOf(exchange, warningOf(finder, client, unread, tally, trustsNone));
  }

  /** Whether one request is evidence enough, so that a developer who tries an app behind nginx need not send a hundred. */
  private isPlainlyProxy(
    finder: AddressFinder,
    exchange: Exchange,
    client: ClientAddress,
    trustsNone: boolean,
  ): boolean {
    // The options were written for a proxy and yet trust none, as when the variable with a CDN's addresses is not set.
    if (trustsNone && ('trustProxy' in finder.settings || finder.settings.ipHeader !== undefined)) return true;
    // A peer on a private network sends the header, and no other client has come without one.
    const othersWithNoHeader = this.direct.size - Number(this.direct.has(client.id));
    return !isPublic(client) && client.id === peerOf(finder, exchange).id && othersWithNoHeader === 0;
  }
}

const peerOf = (finder: AddressFinder, { peer }: Exchange): ClientAddress => finder.locate(peer ?? '') ?? UNKNOWN;

/** `headers` are the forwarding headers that the request has, with the one that the limiter reads first. */
function unreadIn(
  finder: AddressFinder,
  exchange: Exchange,
  client: ClientAddress,
  headers: string[],
): Unread | undefined {
  // The limiter's own header has given an address on the internet, so another header can only have a proxy's.
  const candidates = headers[0] === finder.header && isPublic(client) ? [finder.header] : headers;
  for (const header of candidates) {
    const hops = [peerOf(finder, exchange), ...finder.hopsIn(header, exchange.header(header) as string)];
    const beyond = hops.slice(Math.max(1, hops.findIndex(({ id }) => id === client.id) + 1));
    const visitor = beyond.find(isPublic) ?? beyond.at(0);
    if (visitor && visitor.id !== client.id) return { visitor, header, hops: hops.indexOf(visitor) };
  }
  return undefined;
}

function warningOf(
  finder: AddressFinder,
  { address }: ClientAddress,
  { header, hops }: Unread,
  tally: Tally,
  trustsNone: boolean,
): string {
  const from = address ? `from ${addressText(address)}` : 'with no address';
  const seen =
    tally.inAll === 1
      ? `a request ${from} had the header ${header}`
      : `${tally.inAll} requests such as one ${from} named ${tally.visitors.size} other addresses in the header ${header}`;
  const isOwnHeader = header === finder.header;
  const cause = !isOwnHeader
    ? `the limiter reads ${finder.header}`
    : trustsNone
      ? 'no proxy is trusted'
      : 'that peer is not trusted';
  const line = isOwnHeader ? `trustProxy: ${hops}` : `trustProxy: ${hops}, ipHeader: '${header}'`;
  // The app's setting also mends `req.ip`. But a limiter's own `trustProxy` wins over it, so it is no cure for one that has that.
  const isUpToApp = isOwnHeader && finder.settings.trustProxy === undefined;
  const onExpress = isUpToApp ? `\`app.set('trust proxy', ${hops})\` on Express, or else ` : '';
  const warning = `${seen}, but ${cause}, so its clients count as one. If it is your proxy, write ${onExpress}\`${line}\` in the options of each limiter.`;
  return withHelp(warning, 'everyone-is-limited-together');
}
