// Prints the files that are loaded to make one decision.
const { rateLimiter } = require('express-weir');

rateLimiter({ redis: process.env.REDIS_URL })
  .limiter.consume('192.0.2.1')
  .then(() => console.log(Object.keys(require.cache).join('\n')));
