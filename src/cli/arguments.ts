import { Option } from 'commander';
import type * as v from 'valibot';
import { validateArgument } from '../config';

/** An option whose value is read as the library reads its own options, with the same errors. */
export function valueOption(flags: string, schema: v.GenericSchema<unknown, unknown>, description: string): Option {
  const option = new Option(flags, description);
  return option.argParser((text) => validateArgument(schema, text, option.long as string));
}
