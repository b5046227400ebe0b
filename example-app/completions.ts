import { setTimeout as sleep } from 'node:timers/promises';
import type { Request, RequestHandler } from 'express';

const MOST_TOKENS = 1000;

export interface Prompt {
  tokens: string[];
  maxTokens: number;
}

export type Model = (prompt: Prompt) => AsyncIterable<string>;

/** The limiter calls this for a request's costs, so a bad body is a 400 before anything is charged. */
export function promptOf(req: Request): Prompt {
  const { prompt, maxTokens } = req.body ?? {};
  if (typeof prompt === 'string' && Number.isInteger(maxTokens) && maxTokens > 0 && maxTokens <= MOST_TOKENS) {
    return { tokens: prompt.match(/\S+/g) ?? [], maxTokens };
  }
  throw Object.assign(new Error(`Send JSON with a "prompt", and "maxTokens" from 1 to ${MOST_TOKENS}.`), {
    status: 400,
  });
}

/** Stands in for a language model: it says the prompt backwards, a token to a word. */
export async function* backwards({ tokens, maxTokens }: Prompt): AsyncIterable<string> {
  for (const token of tokens.toReversed().slice(0, maxTokens)) yield await sleep(20, token);
}

/** Streams the model's answer, and charges for what was sent, whether the stream ends, is dropped or fails. */
export function completeWith(model: Model): RequestHandler {
  return async (req, res) => {
    let output = 0;
    try {
      res.type('text');
      for await (const token of model(promptOf(req))) {
        if (res.closed) break;
        res.write(`${token}\n`);
        output++;
      }
    } catch (error) {
      // The model's failure is not the client's to pay for.
      await req.rateLimit.settle({ input: 0, output: 0 });
      throw error;
    }
    await req.rateLimit.settle({ output });
    res.end();
  };
}
