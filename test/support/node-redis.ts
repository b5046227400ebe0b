/** True under `npm run test:node-redis`, where the tests of Redis use node-redis in place of ioredis. */
export const IS_NODE_REDIS_RUN = process.env.REDIS_CLIENT === 'node-redis';

const ignore = () => {};

/** Connects as an app would, without waiting, and gives the client the `disconnect` that the tests end others with. */
function started(client) {
  client.on('error', ignore);
  client.connect().catch(ignore);
  client.disconnect = () => {
    Promise.resolve()
      .then(() => client.destroy())
      .catch(ignore);
  };
  return client;
}

/** Constructors that take what ioredis' do, so that one test serves both libraries. Other options are passed on. */
function likeIoredis(name) {
  // It is large, and most test files never need it.
  const library = () => require(name);
  return {
    library,
    Redis: function Redis({ host, port, tls, sentinels, retryStrategy, ...options }) {
      if (sentinels) return started(library().createSentinel({ sentinelRootNodes: sentinels, ...options }));
      const socket = { host, port, ...(tls && { tls: true, ...tls }), reconnectStrategy: retryStrategy };
      return started(library().createClient({ socket, ...options }));
    },
    Cluster: function Cluster(seeds, { redisOptions, ...options } = {}) {
      const rootNodes = seeds.map((socket) => ({ socket }));
      return started(library().createCluster({ rootNodes, defaults: redisOptions, ...options }));
    },
  };
}

export const NODE_REDIS = {
  'node-redis 5': likeIoredis('redis5'),
  'node-redis 6': likeIoredis('redis'),
};
