import express from 'express';
import { rateLimiter } from 'express-weir';
import { visit } from './visit.cjs';

const app = express();
app.use(rateLimiter({ limit: 2, window: '1m', redis: process.env.REDIS_URL, prefix: process.env.PREFIX, timeout: 10 }));
app.get('/', (req, res) => {
  res.send(`left=${req.rateLimit.remaining}`);
});
visit(app);
