import type { Decision, Limiter } from '../limiter';

/** The events of which each decision has exactly one. */
export const OUTCOMES = ['allowed', 'refused', 'shadow', 'banned'] as const;

export type Outcome = (typeof OUTCOMES)[number];

/** Hears every decision of a limiter. Returns the way to stop. */
export function onDecision(limiter: Limiter, listener: (outcome: Outcome, decision: Decision) => void): () => void {
  const stops = OUTCOMES.map((outcome) => {
    const hear = (decision: Decision): void => listener(outcome, decision);
    limiter.on(outcome, hear);
    return () => limiter.off(outcome, hear);
  });
  return () => {
    for (const stop of stops) stop();
  };
}
