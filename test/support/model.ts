// The rules as the docs state them, the slow and obvious way: keep every charge, and work each answer out from that
// history in BigInt. It shares no code with the package.

interface Charge {
  time: bigint;
  cost: bigint;
  /** For a fixed window: when the window that was charged opened. */
  openedAt: bigint;
}

const larger = (a: bigint, b: bigint) => (a > b ? a : b);
const smaller = (a: bigint, b: bigint) => (a < b ? a : b);
const sum = (charges: Charge[]) => charges.reduce((total, { cost }) => total + cost, 0n);

/** The least whole number of milliseconds, up to `most`, after which `holds`. */
function leastWait(most: bigint, holds: (wait: bigint) => boolean) {
  let [low, high] = [0n, most];
  while (low < high) {
    const middle = (low + high) / 2n;
    if (holds(middle)) high = middle;
    else low = middle + 1n;
  }
  return Number(low);
}

class RuleModel {
  charges: Charge[] = [];
  /** A bucket's charges and refunds, in order, in units times the window. */
  flows: { time: bigint; scaled: bigint }[] = [];
  readonly limit: bigint;
  readonly window: bigint;
  readonly capacity: bigint;

  constructor(readonly rule) {
    this.limit = BigInt(rule.limit);
    this.window = BigInt(rule.windowMs);
    const leakyBurst = smaller(this.limit, 1n + (5000n * this.limit) / this.window);
    const defaultCapacity = rule.algorithm === 'leaky-bucket' ? leakyBurst : this.limit;
    this.capacity = rule.limit === 0 ? 0n : BigInt(rule.burst ?? defaultCapacity);
  }

  /** What counts against the client at `now`, times the window. */
  load(now: bigint) {
    const { window, charges } = this;
    if (this.rule.algorithm === 'fixed-window') return window * sum(charges.filter((c) => now < c.openedAt + window));
    if (this.rule.algorithm === 'sliding-log') return window * sum(charges.filter((c) => c.time > now - window));
    if (this.rule.algorithm === 'sliding-window') {
      const inWindow = (index) => sum(charges.filter((c) => c.time / window === index));
      return window * inWindow(now / window) + (window - (now % window)) * inWindow(now / window - 1n);
    }
    let [level, since] = [0n, 0n];
    for (const { time, scaled } of [...this.flows, { time: now, scaled: 0n }]) {
      level = larger(0n, larger(0n, level - (time - since) * this.limit) + scaled);
      since = time;
    }
    return level;
  }

  get horizon() {
    return this.window * (sum(this.charges) + 2n);
  }

  waitMs(now: bigint, cost: bigint) {
    if (this.limit === 0n || cost > this.capacity) return Infinity;
    return leastWait(this.horizon, (wait) => this.load(now + wait) + cost * this.window <= this.capacity * this.window);
  }

  status(now: bigint) {
    return {
      limit: this.rule.limit,
      remaining: Number(larger(0n, this.capacity * this.window - this.load(now)) / this.window),
      resetMs: leastWait(this.horizon, (wait) => this.load(now + wait) === 0n),
    };
  }

  delayMs(now: bigint) {
    return this.rule.algorithm === 'leaky-bucket' ? this.status(now).resetMs : 0;
  }

  charge(now: bigint, cost: bigint) {
    const open = this.charges.find((c) => c.cost > 0n && now < c.openedAt + this.window);
    const charge = { time: now, cost, openedAt: open?.openedAt ?? now };
    this.charges.push(charge);
    this.flows.push({ time: now, scaled: cost * this.window });
    return charge;
  }

  settle(charge: Charge, now: bigint, trueCost: bigint) {
    if (trueCost > charge.cost) this.charge(now, trueCost - charge.cost);
    else if (!this.rule.algorithm.endsWith('bucket')) charge.cost = trueCost;
    else {
      const undrained = larger(0n, charge.cost * this.window - (now - charge.time) * this.limit);
      this.flows.push({ time: now, scaled: -smaller((charge.cost - trueCost) * this.window, undrained) });
    }
  }
}

/** One client under `rules`, each `{ algorithm, limit, windowMs, burst?, shadow? }`, and perhaps `{ after, forMs }`. */
export class ClientModel {
  private readonly rules: RuleModel[];
  private bannedUntil = 0;
  private strikes: number[] = [];
  private offences = 0;

  constructor(
    rules,
    private readonly ban?,
  ) {
    this.rules = rules.map((rule) => new RuleModel(rule));
  }

  consume(time: number, units: number) {
    const [now, cost] = [BigInt(time), BigInt(units)];
    const waits = this.rules.map((model) => model.waitMs(now, cost));
    const enforced = waits.map((wait, index) => (this.rules[index].rule.shadow ? 0 : wait));
    const ruleWait = Math.max(...enforced);
    const allowed = ruleWait === 0 && time >= this.bannedUntil;
    if (!allowed && time >= this.bannedUntil) this.strike(time, this.rules[enforced.indexOf(ruleWait)].rule.windowMs);

    const delayMs = allowed ? Math.max(...this.rules.map((model) => (model.rule.shadow ? 0 : model.delayMs(now)))) : 0;
    const charges = this.rules.map((model, index) => allowed && waits[index] === 0 && model.charge(now, cost));
    const expected = {
      allowed,
      retryAfterMs: Math.max(ruleWait, this.bannedUntil - time),
      delayMs,
      rules: this.rules.map((model) => model.status(now)),
    };
    const settle = (later: number, trueCost: number) => {
      for (const [index, charge] of charges.entries()) {
        if (charge) this.rules[index].settle(charge, BigInt(later), BigInt(trueCost));
      }
    };
    return { expected, settle };
  }

  private strike(time: number, windowMs: number) {
    if (!this.ban) return;
    if (this.strikes.length > 0 && time >= this.strikes[0] + windowMs) this.strikes = [];
    if (this.strikes.push(time) < this.ban.after) return;
    this.bannedUntil = time + this.ban.forMs[Math.min(this.offences++, this.ban.forMs.length - 1)];
    this.strikes = [];
  }
}
