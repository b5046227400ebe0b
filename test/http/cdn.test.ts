import express from 'express';
import request from 'supertest';
import ts from 'typescript';
import { gatewayRecipe } from '../cli/run';
import { useLimiters } from '../support/stores';

const kit = useLimiters();

const EDGE = '198.18.0.7';
const BALANCER = '10.0.1.5';
const CLIENT = '198.51.100.10';
const CLIENT_V6 = '2001:db8:85a3:8d3:1319:8a2e:370:7348';
const CLIENT_V6_KEY = '2001:db8:85a3:800::/56';
const FORGED = '203.0.113.99';
const RANGES = '198.18.0.0/24, 2001:db8:ed9e::/48';

/** Runs a recipe from the docs. Gives a function that tells the key of a request that arrives from `peer`. */
function appFrom(heading, env, extraOptions = {}) {
  const app = express();
  app.use((req, _res, next) => {
    // Every connection in a test is from loopback.
    Object.defineProperty(req.socket, 'remoteAddress', { value: req.query.peer, configurable: true });
    next();
  });
  const code = ts.transpile(gatewayRecipe(heading, 'ts'), { module: ts.ModuleKind.CommonJS });
  const library = { rateLimiter: (options) => kit.middleware({ ...options, ...extraOptions }) };
  new Function('app', 'require', 'process', 'exports', code)(app, () => library, { env }, {});
  app.use((req, res) => res.send(req.rateLimit.key));
  return async (peer, headers) => (await request(app).get('/').query({ peer }).set(headers).expect(200)).text;
}

const ALL_FORGED = {
  'X-Forwarded-For': FORGED,
  'X-Real-IP': FORGED,
  'True-Client-IP': FORGED,
  'CF-Connecting-IP': FORGED,
  'Fastly-Client-IP': FORGED,
  'CloudFront-Viewer-Address': `${FORGED}:1`,
  Forwarded: `for=${FORGED}`,
};

describe.each([
  ['Cloudflare', 'CLOUDFLARE_RANGES', (client) => ({ 'CF-Connecting-IP': client })],
  ['CloudFront', 'CLOUDFRONT_RANGES', (client) => ({ 'CloudFront-Viewer-Address': `${client}:46532` })],
  ['Fastly', 'FASTLY_RANGES', (client) => ({ 'Fastly-Client-IP': client })],
  ['AWS Application Load Balancer', 'BALANCER_SUBNETS', (client) => ({ 'X-Forwarded-For': `${FORGED}, ${client}` })],
])('%s', (heading, variable, written) => {
  test('counts the client, whichever address of the service it came through', async () => {
    const keyOf = appFrom(heading, { [variable]: RANGES });
    expect(await keyOf(EDGE, written(CLIENT))).toBe(CLIENT);
    expect(await keyOf('2001:db8:ed9e::1', written(CLIENT))).toBe(CLIENT);
    expect(await keyOf(`::ffff:${EDGE}`, written(CLIENT_V6))).toBe(CLIENT_V6_KEY);
  });

  test('ignores the forged headers that the service passes on', async () => {
    const keyOf = appFrom(heading, { [variable]: RANGES });
    expect(await keyOf(EDGE, { ...ALL_FORGED, ...written(CLIENT) })).toBe(CLIENT);
  });

  test('believes no header from a client that connects directly', async () => {
    expect(await appFrom(heading, { [variable]: RANGES })(CLIENT, ALL_FORGED)).toBe(CLIENT);
  });

  test('believes nobody, and warns, if the list is not set', async () => {
    expect(await appFrom(heading, {})(EDGE, written(FORGED))).toBe(EDGE);
    expect(kit.warnings).toEqual([expect.stringContaining('no proxy is trusted')]);
  });
});

test.each([
  ['2001:db8:85a3:8d3:1319:8a2e:370:7348:46532', '2001:db8:85a3:8d3:1319:8a2e:370:7348/128'],
  ['2001:db8::1:46532', '2001:db8::1/128'],
  ['2001:db8::1:443', '2001:db8::1/128'],
  ['2001:db8::5:6:7:8:9:443', '2001:db8:0:5:6:7:8:9/128'],
  ['2001:db8:::443', '2001:db8::/128'],
  ['[2001:db8::1]:443', '2001:db8::1/128'],
  [`${FORGED}:1, ${CLIENT}:2`, CLIENT],
])("CloudFront's %s is the client %s, whatever its port", async (address, key) => {
  const keyOf = appFrom('CloudFront', { CLOUDFRONT_RANGES: RANGES }, { ipv6Subnet: 128 });
  expect(await keyOf(EDGE, { 'CloudFront-Viewer-Address': address })).toBe(key);
});

describe('an AWS load balancer', () => {
  const keyOf = (subnets, forwarded) =>
    appFrom('AWS Application Load Balancer', { BALANCER_SUBNETS: subnets })(BALANCER, { 'X-Forwarded-For': forwarded });

  test('with client port preservation', async () => {
    expect(await keyOf('10.0.1.0/24', `${CLIENT}:8080`)).toBe(CLIENT);
    expect(await keyOf('10.0.1.0/24', `${FORGED}, [${CLIENT_V6}]:8080`)).toBe(CLIENT_V6_KEY);
  });

  test('behind a CDN, which a client cannot pretend to have come through', async () => {
    const trusted = `10.0.1.0/24 ${RANGES}`;
    expect(await keyOf(trusted, `${FORGED}, ${CLIENT}, ${EDGE}`)).toBe(CLIENT);
    expect(await keyOf(trusted, `${FORGED}, ${EDGE}, ${CLIENT}`)).toBe(CLIENT);
  });
});
