import { Pressure } from '../../src/adaptive/load/pressure';

const TARGET_MS = 50;

/** A pressure on a loop whose turns the test chooses. */
function loop() {
  let now = 0;
  const pressure = new Pressure(TARGET_MS, now);
  const pass = (ms, delayMs) => {
    now += ms;
    pressure.observe(now, delayMs);
  };
  return {
    pressure,
    stall: (ms, times = 1) => {
      for (let i = 0; i < times; i++) pass(ms, ms);
    },
    rest: (ms) => {
      for (let left = ms; left > 0; left -= 10) pass(10, 10);
    },
    refused: (delayMs) => ['low', 'normal', 'critical'].filter((level) => pressure.refuses(level, delayMs)),
  };
}

test('an idle loop refuses nothing', () => {
  const { rest, refused, pressure } = loop();
  rest(60_000);
  expect(pressure.level).toBe(0);
  expect(refused(10)).toEqual([]);
});

test.each([100, 1000, 60_000])('stalls of %i ms with rests between refuse nothing', (ms) => {
  const { stall, rest, refused } = loop();
  for (let i = 0; i < 20; i++) {
    stall(ms);
    expect(refused(ms)).toEqual([]);
    rest(200);
  }
});

test('a loop that is busy but on time refuses nothing', () => {
  const { stall, refused } = loop();
  stall(TARGET_MS, 1000);
  expect(refused(TARGET_MS)).toEqual([]);
});

test('low goes first, then normal, and critical never', () => {
  const { stall, refused } = loop();
  stall(90, 4);
  expect(refused(90)).toEqual([]);
  stall(90);
  expect(refused(90)).toEqual(['low']);
  stall(90);
  expect(refused(90)).toEqual(['low', 'normal']);
  stall(5000, 100);
  expect(refused(5000)).toEqual(['low', 'normal']);
});

test('under overload, a normal request at the head of a backlog is still served', () => {
  const { stall, refused } = loop();
  stall(100, 20);
  expect(refused(5)).toEqual(['low']);
});

test('overload is noticed within one endless turn', () => {
  const pressure = new Pressure(TARGET_MS, 0);
  for (let ageMs = 55; ageMs <= 600; ageMs += 5) pressure.observe(ageMs, ageMs);
  expect(pressure.refuses('normal', 600)).toBe(true);
});

test.each([10, 10_000])('after %i late turns it holds for a second, only falls, and is gone in 4 s', (turns) => {
  const { stall, rest, refused, pressure } = loop();
  stall(100, turns);
  const levels = [];
  for (let second = 0; second < 4; second++) {
    rest(1000);
    levels.push(pressure.level);
  }
  expect(levels).toEqual([1, 2 / 3, 1 / 3, 0]);
  expect(refused(1000)).toEqual([]);
});

test('lone stalls do not prolong the easing', () => {
  const { stall, rest, pressure } = loop();
  stall(100, 20);
  for (let i = 0; i < 8; i++) {
    rest(420);
    stall(80);
  }
  expect(pressure.level).toBe(0);
});

test('lulls in an overload do not make it flap', () => {
  const { stall, rest, refused } = loop();
  stall(100, 10);
  for (let i = 0; i < 50; i++) {
    rest(400);
    expect(refused(0)).toEqual(['low']);
    stall(100, 8);
  }
});

test('once the load has gone, low requests that do not wait go from refused to served just once', () => {
  const { stall, rest, refused } = loop();
  stall(100, 10);
  const answers = Array.from({ length: 50 }, () => {
    rest(100);
    return refused(1).length;
  });
  expect(answers.join('')).toMatch(/^1{10}0+$/);
});

test('a flood of low requests settles on serving the head of each backlog, and spares normal ones', () => {
  const { stall, pressure, refused } = loop();
  const served = [];
  stall(90, 5);
  for (let turn = 0; turn < 1000; turn++) {
    let ageMs = 0;
    while (ageMs < 1000 && !pressure.refuses('low', ageMs)) ageMs += 5;
    stall(ageMs + 10);
    expect(refused(ageMs + 10)).toEqual(['low']);
    if (turn > 500) served.push(ageMs);
  }
  expect(Math.min(...served)).toBeGreaterThanOrEqual(25);
  expect(Math.max(...served)).toBeLessThanOrEqual(TARGET_MS);
});
