import { CONNECTIONS, Rig } from '../../support/rig';
import { notInUnitRun } from '../../support/unit-run';

notInUnitRun();

const RULE = { limit: 10, window: '1h' };
const block = (milliseconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);

// One at a time, since each stops the event loop for all.
test.each(CONNECTIONS)('a busy event loop is not a silent Redis, with %s', async (connection) => {
  const rig = new Rig(connection);
  try {
    await rig.start();
    const limiter = rig.limiter(RULE);
    for (const moment of ['while connecting', 'before sending', 'after sending']) {
      const pending = limiter.consume('a');
      if (moment === 'after sending') await new Promise(setImmediate);
      block(400);
      expect([moment, await pending]).toMatchObject([moment, { degraded: false }]);
    }

    await rig.server.admin.script('FLUSH');
    const everyTurn = setInterval(block, 1, 150);
    const decision = await limiter.consume('a').finally(() => clearInterval(everyTurn));
    expect(decision).toMatchObject({ remaining: 6, degraded: false });
    expect(rig.warnings).toEqual([]);
  } finally {
    await rig.close();
  }
});
