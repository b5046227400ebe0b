import type * as v from 'valibot';
import { validateArgument } from '../config';

/** A parser for commander, which reads a flag's value as the library reads its options. */
export function readAs<T>(schema: v.GenericSchema<unknown, T>, flag: string): (text: string) => T {
  return (text) => validateArgument(schema, text, flag);
}
