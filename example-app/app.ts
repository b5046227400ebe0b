import { setTimeout as sleep } from 'node:timers/promises';
import express, { type ErrorRequestHandler, type Express, type RequestHandler } from 'express';
import { adminRouter } from 'express-weir/admin';
import { authenticate, contractOf, isOnCall, logIn } from './accounts';
import { backwards, completeWith, type Model } from './completions';
import type { createLimits } from './limits';

const MOST_NOTES = 100;

export function createApp(
  limits: ReturnType<typeof createLimits>,
  adminPassword: string,
  model: Model = backwards,
): Express {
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

  // Failed logins.
  app.post('/login', limits.login, logIn);

  // The paid API. `/usage` is ahead of its limiter, so it is free, and answers when the quota is spent.
  app.use('/v1', authenticate);
  app.get('/v1/usage', async (req, res) => {
    const { plan } = await contractOf(req.account);
    res.json({ plan, quotas: (await limits.api.limiter.peek(req)).rules });
  });
  app.use('/v1', limits.api);
  app.get('/v1/me', (req, res) => {
    res.json({ id: req.account.id, organisation: req.account.organisation });
  });
  app.get('/v1/search', (req, res) => {
    res.json({ notes: notes.filter((note) => note.includes(String(req.query.q ?? ''))) });
  });
  app.get('/v1/export', exportUsage);
  app.post('/v1/completions', completeWith(model));

  return app.use(explainBadRequest);
}

/** Stands in for a slow report. */
const exportUsage: RequestHandler = async (req, res) => {
  res.type('csv').write('account,day\n');
  for (let day = 1; day <= 30 && !res.closed; day++) {
    await sleep(100);
    res.write(`${req.account.id},${day}\n`);
  }
  res.end();
};

const explainBadRequest: ErrorRequestHandler = (error, _req, res, next) => {
  if (error.status === 400) res.status(400).json({ message: error.message });
  else next(error);
};
