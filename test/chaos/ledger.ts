import { Agent, get, type IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';

/** Far above the timeout, since the machine may be busy, and far below for ever. */
const HUNG_MS = 10_000;

/** Makes requests, and keeps the book of how they were answered. */
export class Ledger {
  /** By path: how many were admitted on Redis' word, and how many in all by the process on each port. */
  readonly accounts = new Map<string, { shared: number; byPort: Map<number, number> }>();
  readonly failures: string[] = [];
  readonly totals = { requests: 0, refused: 0, degraded: 0, slowestMs: 0 };
  private readonly agent = new Agent({ keepAlive: true });

  async request(port: number, path: string) {
    const began = performance.now();
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        const signal = AbortSignal.timeout(HUNG_MS);
        get({ host: '127.0.0.1', port, path, agent: this.agent, signal }, resolve).on('error', reject);
      });
      if (response.statusCode !== 200 && response.statusCode !== 429) throw new Error(`status ${response.statusCode}`);
      const { degraded } = (await json(response)) as { degraded: boolean };
      this.enter(port, path, response.statusCode === 200, degraded);
    } catch (error) {
      this.failures.push(`${path}: ${error}`);
    }
    this.totals.slowestMs = Math.max(this.totals.slowestMs, Math.round(performance.now() - began));
  }

  admitted(path: string) {
    return [...(this.accounts.get(path)?.byPort.values() ?? [])].reduce((sum, count) => sum + count, 0);
  }

  close() {
    this.agent.destroy();
  }

  private enter(port: number, path: string, isAdmitted: boolean, isDegraded: boolean) {
    const account = this.accounts.get(path) ?? { shared: 0, byPort: new Map() };
    this.accounts.set(path, account);
    this.totals.requests++;
    if (isDegraded) this.totals.degraded++;
    if (!isAdmitted) this.totals.refused++;
    if (isAdmitted && !isDegraded) account.shared++;
    if (isAdmitted) account.byPort.set(port, (account.byPort.get(port) ?? 0) + 1);
  }
}
