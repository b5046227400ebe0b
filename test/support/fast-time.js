// Preloaded into a script, so that its timers and clocks run `SPEED` times as fast as the world's.
const timers = require('node:timers');

const speed = Number(process.env.SPEED);

for (const name of ['setTimeout', 'setInterval']) {
  const real = timers[name];
  globalThis[name] = timers[name] = (callback, delay = 0, ...args) => real(callback, delay / speed, ...args);
}
for (const clock of [Date, performance]) {
  const real = clock.now.bind(clock);
  const start = real();
  clock.now = () => start + (real() - start) * speed;
}
