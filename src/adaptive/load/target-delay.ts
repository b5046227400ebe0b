import * as v from 'valibot';
import { type Duration, is } from '../../config';

export interface TargetDelayOption {
  /** The event-loop delay that counts as late: **seconds** as a number, or text, from 20 ms to 1 s. Default: `'50ms'`. */
  targetDelay?: Duration;
}

export const targetDelay = v.optional(
  v.pipe(
    is.duration,
    v.check((ms) => ms >= 20 && ms <= 1000, "use from '20ms' to '1s'. A bare number is seconds"),
  ),
  '50ms',
);
