import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import express from 'express';
import { adminRouter } from 'express-weir/admin';
import { chromium } from 'playwright-core';
import { admitted, useLimiters, useRedis } from '../support/stores';

const MARKUP = '<img src=x onerror=alert(1)>';
const CREDENTIALS = `Basic ${Buffer.from('ops:secret').toString('base64')}`;

function browserProgram() {
  const folders = process.env.PATH.split(delimiter);
  const names = ['chromium', 'chromium-browser', 'google-chrome'];
  const program = names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  if (program) return program;
  throw new Error('These tests need Chromium on PATH: `apt-get install chromium`.');
}

const redis = useRedis();
const kit = useLimiters(() => ({ redis: redis.url, timeout: '2s' }));
let browser;
let page;
let server;
let api;
let problems;

beforeAll(async () => {
  const args = ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'];
  browser = await chromium.launch({ executablePath: browserProgram(), args });
});
afterAll(() => browser.close());

beforeEach(async () => {
  api = kit.middleware({ name: 'api', limit: 5, key: (req) => req.get('x-user') }).limiter;
  const sms = kit.limiter({ name: 'sms', plans: { free: [2, '1h'], pro: [50, '1h'] }, plan: () => 'free' });
  const authorize = (req, res) => {
    res.set('WWW-Authenticate', 'Basic');
    return req.get('authorization') === CREDENTIALS;
  };
  server = express()
    .use('/ops/limits', adminRouter({ limiters: [api, sms], authorize }))
    .listen(0, '127.0.0.1');
  await once(server, 'listening');
  await admitted(api, MARKUP, 8);
  await admitted(api, 'alice', 2);

  page = await browser.newPage({ locale: 'en-US' });
  page.setDefaultTimeout(20_000);
  problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (message) => message.type() === 'error' && problems.push(message.text()));
  await page.goto(`http://ops:secret@127.0.0.1:${server.address().port}/ops/limits`);
  await shows('#store', 'Redis is up');
});
afterEach(async () => {
  await page.close();
  server.close();
});

const shows = (selector, text) => page.locator(selector, { hasText: text }).waitFor();
const press = (name) => page.getByRole('button', { name, exact: true }).click();

test('it shows the traffic, and a key with markup as text, with no breach of its policy', async () => {
  await shows('#totals .allowed', '7 70%');
  await shows('#totals .refused', '3 30%');
  expect(await page.locator('#most-refused code').allTextContents()).toEqual([MARKUP]);
  expect(await page.locator('#heaviest code').allTextContents()).toEqual([MARKUP, 'alice']);
  expect(await page.locator('main img').count()).toBe(0);
  expect(await page.locator('#chart canvas').count()).toBe(1);
  expect(problems).toEqual([]);
});

test('a client from a list can be reset, banned, unbanned and given a limit', async () => {
  await page.locator('#most-refused button').click();
  await shows('#standing', 'Refused for 1 minute');
  await press('Reset usage');
  await shows('#quota', '5 of 5 left');
  await press('Ban');
  await shows('#standing', 'Banned for 1 hour');
  expect((await api.peek(MARKUP)).outcome).toBe('banned');
  await press('Unban');
  await shows('#standing', 'Allowed');
  await page.locator('#client-override [name=limit]').fill(' 40 ');
  await press('Override');
  await shows('#overrides', MARKUP);
  expect([(await api.peek(MARKUP)).limit, (await api.peek('alice')).limit]).toEqual([40, 5]);
  await press('Clear');
  await shows('#quota', '5 of 5 left');
  expect(problems).toEqual([]);
});

test('a change for everyone is confirmed first, and bad input is explained', async () => {
  page.on('dialog', (dialog) => dialog.accept());
  await page.locator('#override [name=limit]').fill('many');
  await press('Override for everyone');
  await shows('#toast', "is 'many': use a whole number");
  await page.locator('#override [name=limit]').fill('9');
  await press('Override for everyone');
  await shows('#overrides', 'Everyone');
  expect((await api.peek('alice')).limit).toBe(9);
});

test('on a phone, another limiter and its plans fit the screen', async () => {
  await page.setViewportSize({ width: 360, height: 740 });
  await page.getByRole('link', { name: 'sms' }).click();
  await page.locator('#lookup [name=plan]').selectOption('pro');
  await page.locator('#lookup [name=key]').fill(` ${'x'.repeat(60)} `);
  await press('Look up');
  await shows('#quota', '50 of 50 left');
  expect(await page.locator('#found-key').textContent()).toBe('x'.repeat(60));
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
});

test('in an outage it says so, and shows what this process knows', async () => {
  await redis.kill();
  await shows('#alert', 'Redis is down');
  expect(await page.locator('#source').textContent()).toBe('this process');
  await shows('#totals .refused', '3 30%');
  await redis.start();
  await shows('#store', 'Redis is up');
});
