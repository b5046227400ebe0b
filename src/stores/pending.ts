import type { Caller, Operation, Outcome, Reader } from './contract';

/** Who hears a shared store's answers, and answers when it does not. */
export interface Answerer {
  noteAnswer(operation: Operation, outcome: Outcome): void;
  answerInstead(operation: Operation): Outcome;
}

/** An operation that a shared store has yet to answer. It settles once, with what `read` makes of an outcome. */
export class Pending<O extends Operation, Result> implements Caller {
  readonly result: Promise<Result>;
  private settle!: (result: Result | Promise<Result>) => void;
  private isSettled = false;

  constructor(
    private readonly answerer: Answerer,
    private readonly operation: O,
    private readonly read: Reader<O, Result>,
  ) {
    this.result = new Promise((settle) => {
      this.settle = settle;
    });
  }

  resolve(outcome: Outcome): void {
    if (this.isSettled) return;
    this.isSettled = true;
    try {
      this.answerer.noteAnswer(this.operation, outcome);
      this.settle(this.read(this.operation, outcome));
    } catch (error) {
      // As from a user's clock. It is this caller's error, and must not reach the rest of a batch.
      this.settle(Promise.reject(error));
    }
  }

  reject(): void {
    if (this.isSettled) return;
    this.isSettled = true;
    const { answerer, operation, read } = this;
    // Later, since the store is in the middle of giving up, and the answer may have more to send it.
    this.settle(Promise.resolve().then(() => read(operation, answerer.answerInstead(operation))));
  }
}
