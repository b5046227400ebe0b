import type { IncomingMessage, ServerResponse } from 'node:http';
import type { NextFunction, Request, Response } from 'express';
import type { Decision, Limiter } from '../limiter/types';
import type { Awaitable, CommonOptions, Count, KeyFunction, RuleOptions, Rules, Unsettable } from '../policy/options';

declare global {
  namespace Express {
    interface Request {
      /** The decision of the last limiter that counted this request. Undefined if none did, as when it was skipped. */
      rateLimit: Decision;
    }
  }
}

type KeyPart = 'ip' | 'x-forwarded-for' | 'auth' | { header: string } | KeyFunction<Request>;

/** Who is counted: an address, a credential, what a function returns, or up to 8 of these together. */
export type Key = KeyPart | readonly KeyPart[];

/** One limit of a middleware. */
export type Rule = RuleOptions<Request, Key>;

export type HeaderStyle = 'draft-6' | 'draft-7' | 'draft-8' | 'legacy';

type Message = string | object;

interface HttpOptions {
  /**
   * Rules for each HTTP method, which has its own count; `false` for no limit. A method that is not listed takes the
   * top-level `limit` or `rules`, or is unlimited. HEAD spends from GET's count. Default: one count for all methods.
   */
  methods?: Readonly<Record<string, Rules<Request, Key> | false>>;
  /** Lets a request through uncounted. Default: none. */
  skip?: (req: Request) => Awaitable<boolean | null | undefined>;
  /** The proxies in front: how many (up to 32), or their addresses and CIDRs. Default: Express's `trust proxy`. */
  trustProxy?: Count | readonly string[];
  /** Where a trusted proxy puts the client's address, such as `'cf-connecting-ip'`. Default: `'x-forwarded-for'`. */
  ipHeader?: string;
  /** The IPv6 prefix length, in bits, that counts as one client. Default: 56. */
  ipv6Subnet?: Count;
  /** The most unseen credentials that one address may bring in a window, or in a minute if that is less. Default: 100. */
  credentialsPerIp?: Count | false;
  /** Addresses and CIDRs that are never limited. Default: none. */
  allow?: string | readonly string[];
  /** Addresses and CIDRs that get a 403, even if they are in `allow`. Default: none. */
  deny?: string | readonly string[];
  /** Which requests stay charged. All are charged first. Failed means 400 or more, or aborted. Default: `'all'`. */
  count?: 'all' | 'failed' | 'successful' | ((req: Request, res: Response) => Awaitable<boolean>);
  /** A successful response clears the client's count, but not its address's if other rules exist. Default: `false`. */
  resetOnSuccess?: boolean;
  /** Which rate limit headers to send; `false` for none. Default: `'draft-6'`. */
  headers?: HeaderStyle | readonly HeaderStyle[] | false;
  /** A refusal's body: plain text, JSON, or a function that returns either. Default: JSON that says when to retry. */
  message?: Message | ((req: Request, res: Response, decision: Decision) => Awaitable<Message>);
  /** A refusal's status. Default: 429. */
  status?: Count;
  /** Answers a refusal yourself. The headers and the status are already set. Default: sends `message`. */
  handler?: (req: Request, res: Response, next: NextFunction, decision: Decision) => unknown;
}

/** For `rateLimiter`. Function options are given the request. */
export type RateLimiterOptions = CommonOptions<Request, Key> & Unsettable<HttpOptions>;

export interface RateLimiterMiddleware {
  // Not a RequestHandler, whose types for `req.params` and the rest would replace those of the route that it is on.
  (req: IncomingMessage, res: ServerResponse, next: NextFunction): void;
  /** The limiter beneath. It takes a client as an operator knows it: an address, a user id, a token. */
  readonly limiter: Limiter;
}
