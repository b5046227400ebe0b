import { setTimeout as sleep } from 'node:timers/promises';
import express, { type Express, type RequestHandler } from 'express';
import { adminRouter } from 'express-weir/admin';
import { authenticate, isOnCall, logIn } from './accounts';
import type { createLimits } from './limits';

const MOST_NOTES = 100;

const checkCompletion: RequestHandler = (req, res, next) => {
  const { prompt, maxTokens } = req.body ?? {};
  if (typeof prompt === 'string' && Number.isInteger(maxTokens) && maxTokens > 0 && maxTokens <= 1000) next();
  else res.status(400).json({ message: 'Send JSON with a "prompt", and "maxTokens" from 1 to 1000.' });
};

/** Stands in for a language model: it says the prompt backwards, a token to a word. */
const complete: RequestHandler = async (req, res) => {
  const words: string[] = req.body.prompt.split(/\s+/).reverse().slice(0, req.body.maxTokens);
  await req.rateLimit.settle(words.length);
  res.json({ completion: words.join(' '), tokens: words.length });
};

/** Stands in for a slow report. */
const exportUsage: RequestHandler = async (req, res) => {
  res.type('csv').write('account,day\n');
  for (let day = 1; day <= 30 && !res.closed; day++) {
    await sleep(100);
    res.write(`${req.account.id},${day}\n`);
  }
  res.end();
};

export function createApp(limits: ReturnType<typeof createLimits>, adminPassword: string): Express {
  const app = express();
  const notes: string[] = [];

  // Ahead of the limits, so that whoever is on call can always reach it.
  app.use('/admin', adminRouter({ limiters: limits, authorize: isOnCall(adminPassword) }));

  // Globally.
  app.use(limits.global, express.json());

  // By route.
  app.get('/', limits.home, (req, res) => {
    res.json({ message: `Welcome. You can ask ${req.rateLimit.remaining} more times this minute.` });
  });
  app.post('/login', limits.login, logIn);

  // By HTTP method.
  app.use('/notes', limits.notes);
  app.get('/notes', (_req, res) => {
    res.json({ notes });
  });
  app.post('/notes', (req, res) => {
    notes.unshift(String(req.body?.text ?? ''));
    notes.splice(MOST_NOTES);
    res.status(201).json({ text: notes[0] });
  });

  // By plan.
  app.use('/v1', authenticate, limits.plans);
  app.get('/v1/usage', (req, res) => {
    res.json({ plan: req.account.plan, quotas: req.rateLimit.rules });
  });
  app.post('/v1/completions', checkCompletion, limits.tokens, complete);
  app.get('/v1/export', limits.exports, exportUsage);

  return app;
}
