import { after, afterUserCall, type Maybe, mapDistinct } from '../base';
import { type ClientFinder, type KeyPart, keyFunctionText } from '../config';
import type { AddressFinder } from './client-address';
import { joinedId, textId } from './client-ids';
import { credentialId, credentialOf } from './credentials';
import type { Exchange } from './exchange';

/** What a key function of ours returns if its rule does not apply to the request. */
export const NO_CLIENT = Symbol('no client');

/** `behindProxy` says how to read the address where another kind of key falls back to it. */
export function requestClientFinder(addresses: AddressFinder, behindProxy: boolean): ClientFinder<Exchange> {
  const fallback = (exchange: Exchange): string => addresses.find(exchange, behindProxy).id;

  const findPart = (part: KeyPart, exchange: Exchange): Maybe<string> => {
    if (part === 'ip' || part === 'x-forwarded-for') return addresses.find(exchange, part !== 'ip').id;
    if (typeof part === 'function') {
      return afterUserCall(part(exchange.request), (result) => {
        if (result === NO_CLIENT) return '';
        const text = keyFunctionText(result);
        return text === undefined ? fallback(exchange) : textId(text);
      });
    }
    const credential = credentialOf(part, exchange);
    return credential === undefined ? fallback(exchange) : credentialId(part, credential);
  };

  return (key, exchange) => {
    if (key.length === 1) return findPart(key[0], exchange);
    const parts = mapDistinct(key, (part) => findPart(part, exchange));
    return after(parts, (ids) => (ids.includes('') ? '' : joinedId(ids)));
  };
}
