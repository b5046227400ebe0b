import { IncomingMessage, ServerResponse } from 'node:http';
import express, { type Request, type RequestHandler, type Response } from 'express';
import { percentile } from './report';

const ignore = (): void => {};

/** Distinct public-looking IPv4 addresses, in no order. */
export function addressOf(index: number): string {
  const bits = Math.imul(index + 1, 0x9e3779b1);
  return [bits >>> 24, (bits >>> 16) & 255, (bits >>> 8) & 255, bits & 255].join('.');
}

export interface Load {
  inFlight: number;
  /** It stops at whichever comes later. */
  milliseconds: number;
  atLeast?: number;
}

export interface Tally {
  perSecond: number;
  asked: number;
  admitted: number;
  /** In microseconds, of a sample of the calls. */
  p50: number;
  p99: number;
}

/** Keeps `inFlight` calls going. Each is given its number. */
export async function drive<Answer>(
  { inFlight, milliseconds, atLeast = 0 }: Load,
  call: (index: number) => Answer | Promise<Answer>,
  admits: (answer: Answer) => boolean,
): Promise<Tally> {
  const latencies: number[] = [];
  const start = performance.now();
  let [asked, admitted, isOver] = [0, 0, false];
  const lane = async (): Promise<void> => {
    while (!isOver) {
      const index = asked++;
      // A stride that shares no factor with a batch's size, so that every place in a batch is sampled.
      const sentAt = index % 61 === 0 ? performance.now() : 0;
      try {
        if (admits(await call(index))) admitted++;
      } catch (refusal) {
        if (refusal instanceof Error) throw refusal;
      }
      if (sentAt === 0) continue;
      const now = performance.now();
      latencies.push((now - sentAt) * 1000);
      isOver ||= now - start >= milliseconds && asked >= atLeast;
    }
  };
  await Promise.all(Array.from({ length: inFlight }, lane));
  const perSecond = (asked * 1000) / (performance.now() - start);
  return { perSecond, asked, admitted, p50: percentile(latencies, 0.5), p99: percentile(latencies, 0.99) };
}

/**
 * Calls a middleware with a real Express request and response, but no socket. The result says whether it passed the
 * request on. The response then ends, as far as anything that waits for that can tell.
 */
export function caller(
  middleware: RequestHandler,
  url = '/',
): (address: string, headers?: object) => boolean | Promise<boolean> {
  const app = express();
  class AppRequest extends IncomingMessage {}
  class AppResponse extends ServerResponse {}
  Object.setPrototypeOf(AppRequest.prototype, app.request);
  Object.setPrototypeOf(AppResponse.prototype, app.response);
  return (remoteAddress, headers) => {
    const req = new AppRequest({ remoteAddress, once: ignore, off: ignore } as never) as Request;
    req.method = 'GET';
    req.url = url;
    req.headers = (headers ?? {}) as Request['headers'];
    const res = new AppResponse(req) as Response;
    let passed = false;
    let wake: ((passed: boolean) => void) | undefined;
    const pending: unknown = middleware(req, res, (error?: unknown) => {
      if (error) throw error;
      passed = true;
      if (res.listenerCount('finish') > 0) res.end().emit('finish');
      wake?.(true);
    });
    if (passed || res.writableEnded) return passed;
    return new Promise((resolve) => {
      wake = resolve;
      if (pending instanceof Promise) pending.then(() => resolve(passed));
    });
  };
}
