import { metrics } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import * as successor from '@prometheus-io/client';
import * as otel from 'express-weir/otel';
import * as prometheus from 'express-weir/prometheus';
import { Registry, register } from 'prom-client';
import { useLimiters, useRedis } from '../support/stores';
import { until } from '../support/until';

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

// Each backend reads a metric as { 'label values': value }.
function onPrometheus(registry = new Registry()) {
  const names = { decisions: 'weir_decisions_total', latency: 'weir_store_latency_seconds', degraded: 'weir_degraded' };
  return {
    collect: (limiter) => prometheus.collectMetrics(limiter, { registry }),
    async read(metric) {
      const { values } = await registry.getSingleMetric(names[metric]).get();
      const samples = values.filter(({ metricName }) => !metricName || metricName.endsWith('_count'));
      return Object.fromEntries(samples.map(({ labels, value }) => [Object.values(labels).join(' '), value]));
    },
  };
}

function onOtel() {
  const names = { decisions: 'weir.decisions', latency: 'weir.store.latency', degraded: 'weir.degraded' };
  const reader = new Reader();
  const provider = new MeterProvider({ readers: [reader] });
  return {
    provider,
    collect: (limiter) => otel.collectMetrics(limiter, { meter: provider.getMeter('test') }),
    async read(metric) {
      const all = (await reader.collect()).resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
      const points = all.find(({ descriptor }) => descriptor.name === names[metric]).dataPoints;
      return Object.fromEntries(
        points.map(({ attributes, value }) => [Object.values(attributes).join(' '), value.count ?? value]),
      );
    },
  };
}

const server = useRedis();
const kit = useLimiters();

describe.each([
  ['prom-client', () => onPrometheus()],
  ['@prometheus-io/client', () => onPrometheus(new successor.Registry())],
  ['OpenTelemetry', onOtel],
])('%s', (_, open) => {
  test('counts the decisions of several limiters, from zero, with no client among the labels', async () => {
    const { collect, read } = open();
    const login = kit.middleware({ name: 'login', limit: 2, ban: { after: 2, for: '1m' } });
    const sms = kit.limiter({ name: 'sms' });
    for (const limiter of [login, login.limiter, sms]) collect(limiter);
    for (let i = 0; i < 6; i++) await login.limiter.consume('192.0.2.1');
    await sms.consume('alice');
    expect(await read('decisions')).toEqual({
      'login login allowed': 2,
      'login login refused': 1,
      'login login shadow': 0,
      'login login banned': 3,
      'sms sms allowed': 1,
      'sms sms refused': 0,
      'sms sms shadow': 0,
      'sms sms banned': 0,
    });
  });

  test('a would-be refusal goes to the shadow rule', async () => {
    const { collect, read } = open();
    const rules = [
      { name: 'now', limit: 9 },
      { name: 'next', limit: 1, shadow: true },
    ];
    const limiter = kit.limiter({ name: 'api', rules });
    collect(limiter);
    await limiter.consume('a');
    await limiter.consume('a');
    expect(await read('decisions')).toMatchObject({ 'api now allowed': 1, 'api next shadow': 1, 'api now shadow': 0 });
  });

  test('a rules function with endless names makes a bounded number of series, and no decision is lost', async () => {
    const { collect, read } = open();
    const limiter = kit.limiter({ name: 'api', rules: (key) => [{ name: `for-${key}`, limit: 5 }] });
    collect(limiter);
    for (let customer = 0; customer < 300; customer++) await limiter.consume(`${customer}`);
    await limiter.consume('0');
    const series = await read('decisions');
    expect(series).toMatchObject({ 'api for-0 allowed': 2, 'api for-99 refused': 0, 'api (other) allowed': 200 });
    expect(Object.keys(series)).toHaveLength(401);
  });

  test('the returned function stops it', async () => {
    const { collect, read } = open();
    const limiter = kit.limiter({ name: 'api' });
    const stop = collect(limiter);
    await limiter.consume('a');
    stop();
    await limiter.consume('a');
    expect(await read('decisions')).toMatchObject({ 'api api allowed': 1 });
  });

  test('latency is of answers from the store, and the gauge follows an outage', async () => {
    const { collect, read } = open();
    const limiter = kit.limiter({ name: 'api', redis: server.url, timeout: '1s' });
    collect(limiter);
    await limiter.consume('a');
    expect(await read('degraded')).toEqual({ api: 0 });
    await server.kill();
    await limiter.consume('a');
    expect(await read('degraded')).toEqual({ api: 1 });
    expect(await read('latency')).toEqual({ api: 1 });
    await server.start();
    await until(() => !limiter.degraded);
    expect(await read('degraded')).toEqual({ api: 0 });
  });

  test('what is not a limiter is an error', () => {
    expect(() => open().collect({})).toThrow('use what rateLimiter() or createLimiter() returned');
  });
});

test('the default is the global registry of both libraries, even once one has been cleared', async () => {
  const limiter = kit.limiter({ name: 'api' });
  prometheus.collectMetrics(limiter);
  register.clear();
  const stop = prometheus.collectMetrics(limiter);
  await limiter.consume('a');
  stop();
  await limiter.consume('a');
  for (const registry of [register, successor.register])
    expect(await registry.metrics()).toContain('weir_decisions_total{limiter="api",rule="api",outcome="allowed"} 1');
});

test('the default meter is the global one', async () => {
  const { provider, read } = onOtel();
  metrics.setGlobalMeterProvider(provider);
  const limiter = kit.limiter({ name: 'api' });
  otel.collectMetrics(limiter);
  await limiter.consume('a');
  expect(await read('decisions')).toMatchObject({ 'api api allowed': 1 });
  metrics.disable();
});

test('options are checked', () => {
  expect(() => prometheus.collectMetrics(kit.limiter(), { registry: {} })).toThrow('`registry` is {}');
  expect(() => otel.collectMetrics(kit.limiter(), { registry: {} })).toThrow('`registry` is not an option');
});
