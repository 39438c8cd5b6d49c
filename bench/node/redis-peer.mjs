// node redis-peer.mjs PORT SECONDS
// Charges a second by rate-limiter-flexible on ioredis, against a Redis on loopback.

import { once } from 'node:events';
import { Redis } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { LIMIT, randomAddress, WINDOW_SECONDS } from './inputs.mjs';

const IN_FLIGHT = 64;
const WARM_UP_SECONDS = 1;

const [port, seconds] = process.argv.slice(2).map(Number);
if (!(port > 0 && seconds > 0)) {
  console.error('usage: node redis-peer.mjs PORT SECONDS');
  process.exit(2);
}

const client = new Redis({ host: '127.0.0.1', port, enableAutoPipelining: true });
await once(client, 'ready');
const limiter = new RateLimiterRedis({
  storeClient: client,
  keyPrefix: 'peer',
  points: LIMIT,
  duration: WINDOW_SECONDS,
});

async function chargesPerSecond(duration) {
  const start = performance.now();
  let charges = 0;
  async function keepCharging() {
    while (performance.now() - start < duration * 1000) {
      await limiter.consume(randomAddress());
      charges++;
    }
  }
  await Promise.all(Array.from({ length: IN_FLIGHT }, keepCharging));
  return Math.round((charges * 1000) / (performance.now() - start));
}

await chargesPerSecond(WARM_UP_SECONDS);
console.log(JSON.stringify({ per_second: await chargesPerSecond(seconds) }));
client.disconnect();
