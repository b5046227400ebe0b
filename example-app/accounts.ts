import { createHash, timingSafeEqual } from 'node:crypto';
import type { Request, RequestHandler, Response } from 'express';

export interface Account {
  id: string;
  plan: 'free' | 'pro' | 'enterprise';
  password: string;
  apiKey: string;
}

declare global {
  namespace Express {
    interface Request {
      /** Set by `authenticate`. */
      account: Account;
    }
  }
}

/** Stands in for a database: a demo account on each plan. */
const ACCOUNTS = (['free', 'pro', 'enterprise'] as const).map(
  (plan): Account => ({ id: `${plan}-demo`, plan, password: 'demo', apiKey: `${plan}-key` }),
);

export const authenticate: RequestHandler = (req, res, next) => {
  const apiKey = req.get('Authorization')?.replace(/^Bearer\s+/i, '');
  const account = ACCOUNTS.find((candidate) => candidate.apiKey === apiKey);
  if (!account) {
    res.status(401).json({ message: 'Send "Authorization: Bearer free-key", or pro-key or enterprise-key.' });
    return;
  }
  req.account = account;
  next();
};

export const logIn: RequestHandler = (req, res) => {
  const account = ACCOUNTS.find(({ id, password }) => id === req.body?.username && password === req.body.password);
  if (account) res.json({ apiKey: account.apiKey });
  else res.status(401).json({ message: 'Wrong username or password. Try free-demo and demo.' });
};

/** HTTP Basic authentication, as the user `admin`. */
export function isOnCall(password: string): (req: Request, res: Response) => boolean {
  const hash = (text: string): Buffer => createHash('sha256').update(text).digest();
  const expected = hash(`Basic ${Buffer.from(`admin:${password}`).toString('base64')}`);
  return (req, res) => {
    const isRight = timingSafeEqual(hash(req.get('Authorization') ?? ''), expected);
    if (!isRight) res.set('WWW-Authenticate', 'Basic realm="limits"');
    return isRight;
  };
}
