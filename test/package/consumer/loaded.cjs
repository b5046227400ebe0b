// Prints the files that are loaded to make one decision, and the sources that are bundled in them.
const { readFileSync } = require('node:fs');
const { rateLimiter } = require('express-weir');

rateLimiter({ redis: process.env.REDIS_URL })
  .limiter.consume('192.0.2.1')
  .then(() => {
    for (const file of Object.keys(require.cache))
      console.log(file, ...(readFileSync(file, 'utf8').match(/(?<=^\/\/ )src\/.*\.ts$/gm) ?? []));
  });
