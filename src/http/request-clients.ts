import { afterUserCall, type Maybe } from '../base';
import { type ClientFinder, callOption, type KeyPart, keyFunctionText, notingKey } from '../config';
import type { AddressFinder } from './address/client-address';
import { joinedId, textId } from './client-ids';
import { credentialId, credentialOf } from './credentials';
import type { Exchange } from './exchange';
import { KeyEvidence } from './set-up/keys';

/** `behindProxy` says how to read the address where another kind of key falls back to it. */
export function requestClientFinder(
  addresses: AddressFinder,
  behindProxy: boolean,
  warn: (message: string) => void,
): ClientFinder<Exchange> {
  const fallback = (exchange: Exchange): string => addresses.find(exchange, behindProxy).id;
  const evidence = new KeyEvidence(warn, addresses, fallback);

  const find = (part: KeyPart, exchange: Exchange): Maybe<string> => {
    if (part === 'ip' || part === 'x-forwarded-for') return addresses.find(exchange, part !== 'ip').id;
    if (typeof part === 'function') {
      return afterUserCall(callOption(part, exchange), (result) => {
        const text = keyFunctionText(result);
        if (evidence.sample.isOpen) evidence.see(exchange, text);
        return text === undefined ? fallback(exchange) : notingKey(exchange, textId(text), text);
      });
    }
    const credential = credentialOf(part, exchange);
    return credential === undefined ? fallback(exchange) : credentialId(part, credential);
  };

  const join = (ids: string[], exchange: Exchange): string => {
    const id = joinedId(ids);
    return id[0] === '~' ? notingKey(exchange, id, JSON.stringify(ids)) : id;
  };
  return { find, join };
}
