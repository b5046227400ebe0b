import { RateLimiterSQLite } from 'rate-limiter-flexible';
import { ignore } from '../../base';

/** rate-limiter-flexible's types leave this method out. */
const Base = RateLimiterSQLite as new (
  ...args: ConstructorParameters<typeof RateLimiterSQLite>
) => RateLimiterSQLite & { clearExpired(beforeMs: number): Promise<void> };

/** rate-limiter-flexible deletes old rows on a timer and catches nothing, so a locked file would end the process. */
export class SqliteStore extends Base {
  override clearExpired(beforeMs: number): Promise<void> {
    return super.clearExpired(beforeMs).catch(ignore);
  }
}
