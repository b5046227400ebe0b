import { AsyncLocalStorage } from 'node:async_hooks';
import { CommandProxy } from '../../support/command-proxy';
import { runFast } from '../../support/fast-script';
import { IOREDIS, inTurn, recovered, scenario } from '../../support/rig';
import { testClock } from '../../support/stores';
import { until } from '../../support/until';

const URL_ONLY = ['a URL'];

/** The commands between two of a script's requests, which it makes for the clients `from` and `to`. */
function between({ commands }, from, to) {
  const [first, last] = [from, to].map((mark) => commands.findIndex((args) => args.join().includes(mark)));
  expect(last).toBeGreaterThan(first);
  return commands.slice(first + 1, last);
}

const twentyLimiters = (url) => `
  const limiters = Array.from({ length: 20 }, (_, index) =>
    createLimiter({ name: 'api' + index, limit: 1e6, window: '1h', redis: '${url}', timeout: '1m' }));
  const useAll = () => Promise.all(limiters.map((limiter) => limiter.consume('regular')));
  await useAll();`;

scenario(
  'an idle process sends nothing, and its next request still meets a new override',
  async (rig) => {
    const proxy = await CommandProxy.before(rig);
    const limit = await runFast(
      10,
      `${twentyLimiters(rig.redis)}
      await sleep(14_000);
      const own = new (require('ioredis').Redis)(${proxy.port}, { protocol: 2, enableReadyCheck: false });
      await own.echo('from-here');
      const operator = createLimiter({ name: 'api7', limit: 1e6, window: '1h', redis: '${rig.server.url}', timeout: '1m' });
      await operator.override({ limit: 3 });
      await sleep(20_000);
      await own.echo('to-here');
      own.disconnect();
      await limiters[0].consume('regular');
      console.log((await limiters[7].consume('regular')).limit);`,
    );
    expect(between(proxy, 'from-here', 'to-here')).toEqual([]);
    expect(limit).toBe(3);
  },
  URL_ONLY,
);

scenario(
  'a busy process polls about once a second, however many limiters it has',
  async (rig) => {
    const proxy = await CommandProxy.before(rig);
    const seconds = await runFast(
      1,
      `${twentyLimiters(rig.redis)}
      await sleep(1500);
      await limiters[0].consume('from-here');
      const began = Date.now();
      while (Date.now() < began + 3000) await Promise.all([useAll(), sleep(1000)]);
      await limiters[0].consume('to-here');
      console.log((Date.now() - began) / 1000);`,
    );
    const polls = between(proxy, 'from-here', 'to-here').filter((args) => !args.join().includes('regular'));
    expect(polls.length).toBeGreaterThan(0);
    expect(polls.length / seconds).toBeLessThan(2);
  },
  URL_ONLY,
);

scenario(
  'among 2,000 overrides, a change costs a process only that change',
  async (rig) => {
    const proxy = await CommandProxy.before(rig);
    const rule = { limit: 10, window: '1h', timeout: '10s' };
    const operator = rig.witness(rule);
    await Promise.all(Array.from({ length: 2000 }, (_, key) => operator.override({ key, limit: 20 })));
    const limiter = rig.limiter(rule);
    expect(await limiter.peek(1999)).toMatchObject({ limit: 20 });
    expect(proxy.replyBytes).toBeGreaterThan(100_000);

    proxy.replyBytes = 0;
    await operator.override({ key: 'new', limit: 30 });
    await operator.clearOverride({ key: 5 });
    await until(async () => (await limiter.peek(5)).limit === 10);
    expect([(await limiter.peek('new')).limit, (await limiter.peek(6)).limit]).toEqual([30, 20]);
    expect(proxy.replyBytes).toBeLessThan(25_000);
  },
  URL_ONLY,
);

scenario(
  'overrides that Redis has lost are dropped, and later ones arrive',
  async (rig) => {
    await rig.start();
    const rule = { limit: 10, window: '1h' };
    const [limiter, operator] = [rig.limiter(rule), rig.witness(rule)];
    await operator.override({ key: 'a', limit: 1 });
    await until(async () => (await limiter.peek('a')).limit === 1);
    await rig.server.admin.flushall();
    await operator.override({ key: 'b', limit: 2 });
    await until(async () => (await limiter.peek('b')).limit === 2);
    expect(await limiter.peek('a')).toMatchObject({ limit: 10 });
  },
  URL_ONLY,
);

scenario(
  "no command runs in a request's async context, and each request gets its own back",
  async (rig) => {
    const client = await rig.start();
    const trace = new AsyncLocalStorage();
    const traces = new Set();
    // Where OpenTelemetry starts a command's span.
    const { sendCommand } = client;
    client.sendCommand = (...args) => {
      traces.add(trace.getStore());
      return sendCommand.apply(client, args);
    };
    const limiter = trace.run('first', () => rig.limiter({ limit: 1000, window: '1h' }));
    const request = (id) =>
      trace.run(id, async () => {
        await (await inTurn(limiter, id, 30))[0].settle(2);
        expect(trace.getStore()).toBe(id);
      });
    await request('alone');
    await Promise.all(['a', 'b', 'c'].map(request));
    rig.server.freeze();
    await request('in an outage');
    rig.server.thaw();
    await recovered(limiter);
    expect(traces).toEqual(new Set([undefined]));
  },
  IOREDIS,
);

scenario(
  'slots that were taken together are renewed a part at a time, and none is lost',
  async (rig) => {
    const client = await rig.start();
    const clock = testClock();
    const limiter = rig.limiter({ concurrency: 1, timeout: '20s', clock });
    const keys = Array.from({ length: 2000 }, (_, index) => `held-${index}`);
    await Promise.all(keys.map((key) => limiter.consume(key)));
    const renewedAt = new Map();
    const { sendCommand } = client;
    client.sendCommand = (command, ...rest) => {
      for (const arg of command.args) if (String(arg).includes('held-')) renewedAt.set(arg, performance.now());
      return sendCommand.call(client, command, ...rest);
    };
    clock.advance(4000);
    await until(() => renewedAt.size === keys.length, 30_000);
    expect(Math.max(...renewedAt.values()) - Math.min(...renewedAt.values())).toBeGreaterThan(1000);
    clock.advance(9000);
    const witness = rig.witness({ concurrency: 1, clock });
    const decisions = await Promise.all(keys.slice(0, 1000).map((key) => witness.peek(key)));
    expect(decisions.filter(({ allowed }) => allowed)).toEqual([]);
  },
  ['ioredis 6'],
);
