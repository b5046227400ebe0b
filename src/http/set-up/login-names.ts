import { type Logger, warn, withHelp } from '../../base';

const NAMELESS_BEFORE_WARNING = 5;
const NO_NAME = withHelp(
  `loginLimiter's \`username\` found no name in its first ${NAMELESS_BEFORE_WARNING} requests, so only addresses were limited. Mount it after the body parser (for an HTML form, \`express.urlencoded()\`), and check the field's name.`,
  'clients-get-round-the-limit',
);

/** Hears whether `username` found a name. If it finds none at first, the limiter is probably mounted before the body parser. */
export function nameEvidence(logger: Logger): (hasName: boolean) => void {
  let left = NAMELESS_BEFORE_WARNING;
  return (hasName) => {
    if (hasName) left = 0;
    else if (left > 0 && --left === 0) warn(logger, NO_NAME);
  };
}
