import { Model } from '../../src/adaptive/learned/model';
import { PathSketch } from '../../src/adaptive/learned/path-sketch';

const HOUR = 3_600_000;

/** A model, and an API whose 60 regular clients each make `rate` requests to 3 paths in one minute of each hour. */
function api({ rate = 5, maxKeys = 10_000, hours = 2 } = {}) {
  const model = new Model(HOUR, maxKeys);
  let now = 0;
  /** Returns the first verdict that the requests bring. */
  const send = (key, count, { path = () => '/', outcome = () => 'ok', gapMs = 0 } = {}) =>
    Array.from({ length: count }, (_, i) => model.observe(key, now + i * gapMs, path(i), outcome(i))).find(Boolean);
  const passHour = (perClient = rate) => {
    for (let client = 0; client < 60; client++) send(`regular-${client}`, perClient, { path: (i) => `/${i % 3}` });
    now += HOUR;
  };
  for (let hour = 0; hour < hours; hour++) passHour();
  return { model, send, passHour, now: () => now };
}

test('it judges nobody before it has learned', () => {
  expect(api({ hours: 0 }).send('early', 1000)).toBeUndefined();
});

test('regular clients get no verdict', () => {
  const { model, passHour, now } = api();
  for (let hour = 0; hour < 48; hour++) {
    passHour();
    expect(model.outliers(now() - 1)).toEqual([]);
  }
});

test.each([
  ['rate', {}, '51 requests in a minute, against a usual 5 or fewer'],
  ['paths', { path: (i) => `/item/${i}`, gapMs: 10_000 }, '19 different paths, against a usual 3 or fewer'],
  ['errors', { outcome: () => 'error', gapMs: 10_000 }, '8 of 8 requests were errors, against a usual 1%'],
])('a verdict on %s says why', (signal, conduct, reason) => {
  expect(api().send('odd', 60, conduct)).toMatchObject({ key: 'odd', signal, reason });
});

test('what is odd for one API is usual for another', () => {
  expect(api({ rate: 5 }).send('client', 200)).toBeDefined();
  expect(api({ rate: 100 }).send('client', 200)).toBeUndefined();
});

test('a small share of errors is no outlier, however long it goes on', () => {
  const outcome = (i) => (i % 10 === 0 ? 'error' : 'ok');
  expect(api().send('client', 1000, { outcome, gapMs: 2000 })).toBeUndefined();
});

test('a clock that steps back does not pile minutes up', () => {
  const { model, send, now } = api();
  send('steady', 1);
  const verdicts = Array.from({ length: 300 }, (_, i) => model.observe('steady', now() - HOUR + i * 10_000, '/', 'ok'));
  expect(verdicts.filter(Boolean)).toEqual([]);
});

test('a verdict ends, and the old evidence does not bring another', () => {
  const { model, send, passHour, now } = api();
  send('odd', 51);
  expect(model.isOutlier('odd', now() + HOUR - 1)).toBe(true);
  passHour();
  send('odd', 5);
  expect(model.isOutlier('odd', now())).toBe(false);
});

test.each([
  ['flagrant', 200],
  ['just tolerated', 45],
])('an hour of %s abuse by most of the clients moves the norm by a tenth at most', (_kind, requests) => {
  const { send, passHour } = api();
  for (let bot = 0; bot < 500; bot++) send(`bot-${bot}`, requests);
  passHour();
  expect(send('next', 60).usual).toBeCloseTo(5.5);
});

test('outliers who stay for days never become the norm', () => {
  const { send, passHour } = api();
  for (let hour = 0; hour < 72; hour++) {
    for (let bot = 0; bot < 20; bot++) send(`bot-${bot}`, 60);
    passHour();
  }
  expect(send('next', 60).usual).toBe(5);
});

test('a lasting change in what all clients do is learned', () => {
  const { model, passHour, now } = api();
  passHour(100);
  expect(model.outliers(now() - 1)).toHaveLength(60);
  for (let hour = 0; hour < 12; hour++) passHour(100);
  expect(model.outliers(now() - 1)).toEqual([]);
});

test('a crowd of new clients neither outgrows maxKeys nor pushes a verdict out', () => {
  const { model, send, now } = api({ maxKeys: 100 });
  send('odd', 60);
  for (let client = 0; client < 5000; client++) send(`new-${client}`, 1);
  expect([model.clients.size, model.active.size]).toEqual([100, 100]);
  expect(model.isOutlier('odd', now())).toBe(true);
  for (let bot = 0; bot < 200; bot++) send(`bot-${bot}`, 60);
  expect(model.outliers(now())).toHaveLength(100);
});

test.each([1, 10, 100, 1000, 3000])('the sketch counts %i paths to within a tenth', (count) => {
  const sketch = new PathSketch();
  for (let i = 0; i < 2 * count; i++) sketch.add(`/users/${i % count}`);
  expect(Math.abs(sketch.size - count)).toBeLessThanOrEqual(count / 10);
});
