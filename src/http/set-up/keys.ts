import { withHelp } from '../../base';
import type { AddressFinder } from '../address/client-address';
import { credentialId, credentialOf } from '../credentials';
import type { Exchange } from '../exchange';
import { Sample } from './sample';

const LEAST_SIGNED_IN = 50;
/** Passes over a key such as `user:42` without Node's pattern for IPv6, which takes 4 ms to compile. */
const MAY_BE_ADDRESS = /^(::ffff:)?\d+\.[\d.]+$|^[\da-f]{1,4}:[\da-f:]+$/i;

const WHOLE_IPV6 = withHelp(
  'the `key` function returned an IPv6 address. A user has a whole network of those, and gets a new count with each. Return nothing in place of `req.ip`: the limiter then counts the network.',
  'clients-get-round-the-limit',
);
const OTHER_ADDRESS = withHelp(
  "the `key` function returned `req.ip`, which is not the address that the limiter finds for that request. It knows nothing of the limiter's `trustProxy` or `ipHeader`. Return nothing in its place: the limiter then counts the address.",
  'everyone-is-limited-together',
);
const noKeyWarning = (what: string): string =>
  withHelp(
    `though ${LEAST_SIGNED_IN} requests had credentials, the \`key\` function ${what}. Mount the limiter after your authentication, as in \`app.use(authenticate, limiter)\`, and check what the function reads.`,
    'everyone-is-limited-together',
  );
const NO_KEY = noKeyWarning('has never returned anything, so all were counted by address');
const UNDEFINED_IN_KEY = noKeyWarning('has only returned text with `undefined` in it, so they shared a count');

/** Where Passport, sessions and apps' own code leave the user who is signed in. */
interface SignedIn {
  user?: unknown;
  session?: { user?: unknown; userId?: unknown };
}

function hasUser({ request, response }: Exchange): boolean {
  const { user, session } = request as SignedIn;
  const locals = (response as { locals?: { user?: unknown; account?: unknown } } | undefined)?.locals;
  return Boolean(user ?? session?.user ?? session?.userId ?? locals?.user ?? locals?.account);
}

/** Warns if a `key` function finds nobody among clients that are signed in, or returns an address that is no good as a key. */
export class KeyEvidence {
  readonly sample = new Sample();
  private hasFoundKey = false;
  private signedIn = 0;
  /** Whether the app has served a request with credentials. If not, they may all be a guesser's. */
  private hasAccepted = false;
  private firstBasic: string | undefined = undefined;

  /** `warn` says each message once. */
  constructor(
    private readonly warn: (message: string) => void,
    private readonly addresses: AddressFinder,
    private readonly addressIdOf: (exchange: Exchange) => string,
  ) {}

  /** `key` is what a `key` function has returned for the request. */
  see(exchange: Exchange, key: string | undefined): void {
    const isNew = this.sample.add(exchange);
    // With no user, a template such as `user:${req.user?.id}` gives one key for everybody.
    if (key !== undefined && !/\bundefined\b/.test(key)) {
      this.hasFoundKey = true;
      if (MAY_BE_ADDRESS.test(key)) this.seeAddress(exchange, key);
    } else if (isNew && !this.hasFoundKey) {
      const hasCredentials = this.hasCredentials(exchange);
      if (!hasCredentials && !exchange.header('cookie')) return;
      exchange.onEnd(({ status }) => {
        if (this.isConvinced(exchange, hasCredentials, status))
          this.warn(key === undefined ? NO_KEY : UNDEFINED_IN_KEY);
      });
    }
  }

  private seeAddress(exchange: Exchange, key: string): void {
    const { address, id } = this.addresses.locate(key) ?? {};
    if (Array.isArray(address) && this.addresses.settings.ipv6Subnet < 128) this.warn(WHOLE_IPV6);
    if (key !== (exchange.request as { ip?: unknown }).ip) return;
    // Finding the address as the default key does also gathers the evidence of a proxy that is not trusted.
    if (this.addressIdOf(exchange) !== id) this.warn(OTHER_ADDRESS);
  }

  private hasCredentials(exchange: Exchange): boolean {
    const authorization = credentialOf('auth', exchange) ?? '';
    if (!/^basic /i.test(authorization)) return Boolean(authorization || exchange.header('x-api-key'));
    // A staging site often has one password for all its visitors, who are not signed in for that.
    const id = credentialId('auth', authorization);
    this.firstBasic ??= id;
    return id !== this.firstBasic;
  }

  /**
   * Any visitor may have cookies, so they count only if the app has found a user by the request's end. A refused request never
   * reaches the app's authentication, so its cookies count once another request's have.
   */
  private isConvinced(exchange: Exchange, hasCredentials: boolean, status: number | undefined): boolean {
    if (this.hasFoundKey || status === 401 || status === 403) return false;
    if (!hasCredentials && !hasUser(exchange) && !(status === 429 && this.signedIn > 0)) return false;
    this.hasAccepted ||= status !== undefined && status < 400;
    return ++this.signedIn >= LEAST_SIGNED_IN && this.hasAccepted;
  }
}
