import { randomBytes } from 'node:crypto';

/**
 * A key on Redis that holds the number and reply of the last batch that used it. One batch uses it at a time, so
 * that batch can be sent any number of times, by ioredis or by us, and runs once.
 */
export interface Receipt {
  key: string;
  sequence: number;
}

/** Lends out the receipts of one channel. */
export class Receipts {
  private readonly spare: Receipt[] = [];

  constructor(private readonly stem: string) {}

  take(): Receipt {
    const used = this.spare.pop();
    if (used) return { key: used.key, sequence: used.sequence + 1 };
    return { key: this.stem + randomBytes(12).toString('base64url'), sequence: 1 };
  }

  giveBack(receipt: Receipt): void {
    this.spare.push(receipt);
  }
}
