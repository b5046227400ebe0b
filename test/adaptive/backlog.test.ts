import { Backlog } from '../../src/adaptive/load/backlog';

function loop() {
  let now = 0;
  const pending = [];
  const backlog = new Backlog(
    () => now,
    (callback) => pending.push(callback),
  );
  /** Runs a turn that serves requests of these costs, and returns the age that each of them met. */
  const turn = (costsMs, accepts = false) => {
    if (accepts) backlog.noteConnection();
    const ages = costsMs.map((costMs) => {
      backlog.noteRequest(now);
      const ageMs = backlog.ageAt(now);
      now += costMs;
      return ageMs;
    });
    for (const callback of pending.splice(0)) callback();
    return ages;
  };
  return { turn, pending };
}

test('a backlog ages through its turn, and ends with it', () => {
  const { turn, pending } = loop();
  expect(turn([5, 20, 5])).toEqual([0, 5, 25]);
  expect(pending).toEqual([]);
  expect(turn([5])).toEqual([0]);
});

test('it lasts while each turn finds a connection waiting', () => {
  const { turn } = loop();
  expect([true, true, false, true].flatMap((accepts) => turn([5], accepts))).toEqual([0, 5, 10, 0]);
});

test('connections that are served as fast as they could be refused are no backlog', () => {
  const { turn } = loop();
  expect(Array.from({ length: 100 }, () => turn([0.5], true)[0])).toEqual(Array(100).fill(0));
});

test('an endless stream of connections cannot keep every request at the tail of a backlog', () => {
  const { turn } = loop();
  const ages = Array.from({ length: 2000 }, () => turn([2], true)[0]);
  expect(ages.filter((ageMs) => ageMs === 0)).toHaveLength(4);
});
