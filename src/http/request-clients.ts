import type { Request } from 'express';
import { adopt, after, type Maybe, mapDistinct } from '../base/maybe';
import { keyFunctionText } from '../policy/client-id';
import type { ClientFinder } from '../policy/rule-set';
import type { KeyPart } from '../policy/schema';
import type { AddressFinder } from './client-address';
import { authorizationId, headerId, joinedId, textId } from './client-ids';

/** The credential that a part of a key reads, if it is of that kind and the request has one. */
export function credentialOf(part: KeyPart, req: Request): string | undefined {
  if (part !== 'auth' && typeof part !== 'object') return undefined;
  return String(req.headers[part === 'auth' ? 'authorization' : part.header] ?? '').trim() || undefined;
}

export function credentialId(part: 'auth' | { header: string }, value: string): string {
  return part === 'auth' ? authorizationId(value) : headerId(part.header, value);
}

/** `behindProxy` says how to read the address where another kind of key falls back to it. */
export function requestClientFinder(addresses: AddressFinder, behindProxy: boolean): ClientFinder<Request> {
  const fallback = (req: Request): string => addresses.find(req, behindProxy).id;

  const findPart = (part: KeyPart, req: Request): Maybe<string> => {
    if (part === 'ip' || part === 'x-forwarded-for') return addresses.find(req, part !== 'ip').id;
    if (typeof part === 'function') {
      return adopt(part(req), (result) => {
        const text = keyFunctionText(result);
        return text === undefined ? fallback(req) : textId(text);
      });
    }
    const credential = credentialOf(part, req);
    return credential === undefined ? fallback(req) : credentialId(part, credential);
  };

  return (key, req) => {
    if (key.length === 1) return findPart(key[0], req);
    return after(
      mapDistinct(key, (part) => findPart(part, req)),
      joinedId,
    );
  };
}
