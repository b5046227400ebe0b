// A CPU-bound route in a process of its own. Its arguments are `shed` or `plain`, and the route's cost in milliseconds.
import type { AddressInfo } from 'node:net';
import express from 'express';
import { type Priority, shedLoad } from 'express-weir/adaptive';

const [mode, costMs] = process.argv.slice(2);

function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

const app = express();
if (mode === 'shed') app.use(shedLoad({ priority: (req) => req.get('x-priority') as Priority | undefined }));
app.get('/work', (_req, res) => {
  // By CPU time, so that the work does not shrink while another process has the core.
  for (const end = cpuMs() + Number(costMs); cpuMs() < end; );
  res.end('done');
});
const server = app.listen(0, '127.0.0.1', () => process.send?.((server.address() as AddressInfo).port));

// Each message is answered with the share of a core that this process has had since the last.
let last = { cpuMs: cpuMs(), at: performance.now() };
process.on('message', () => {
  const now = { cpuMs: cpuMs(), at: performance.now() };
  process.send?.((now.cpuMs - last.cpuMs) / (now.at - last.at));
  last = now;
});
process.on('disconnect', () => process.exit());
