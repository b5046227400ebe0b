import { until } from '../support/until';

const loaded = (server) => until(async () => (await server.admin.info('persistence')).includes('\nloading:0'), 30_000);

/** Each is given the server, one process's proxy, and a function that waits for as long as the fault lasts. */
export const FAULTS = {
  calm: (_server, _proxy, last) => last(),

  async restart(server, _proxy, last) {
    await server.kill();
    await last();
    await server.start();
    await loaded(server);
  },

  async freeze(server, _proxy, last) {
    server.freeze();
    await last();
    server.thaw();
  },

  async freezeAndReset(server, proxy, last) {
    server.freeze();
    await last();
    proxy.resetConnections();
    server.thaw();
  },

  async outOfMemory(server, _proxy, last) {
    await server.admin.config('SET', 'maxmemory', '1');
    await last();
    await server.admin.config('SET', 'maxmemory', '0');
  },

  async pauseWrites(server, _proxy, last) {
    await server.admin.call('CLIENT', 'PAUSE', 60_000, 'WRITE');
    await last();
    await server.admin.call('CLIENT', 'UNPAUSE');
  },

  async blackHole(_server, proxy, last) {
    proxy.blackHole();
    await last();
    proxy.heal();
    proxy.resetConnections();
  },

  flushScripts: (server) => server.admin.script('FLUSH'),
  loseReply: (_server, proxy) => proxy.loseNext('reply'),
  loseRequest: (_server, proxy) => proxy.loseNext('request'),
  reset: (_server, proxy) => proxy.resetConnections(),
};
