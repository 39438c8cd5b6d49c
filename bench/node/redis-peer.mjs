// node redis-peer.mjs PORT SECONDS WORK
// How often a second rate-limiter-flexible on ioredis does WORK, against a Redis on loopback:
//   charge     one budget
//   together   a nonce, then two budgets at once
//   in-turn    a nonce, then one budget, then the other

import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { Redis } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { LIMIT, randomAddress, WINDOW_SECONDS } from './inputs.mjs';

const IN_FLIGHT = 64;
const WARM_UP_SECONDS = 1;
const NONCE_MS = 90_000;

const WORK = {
  charge: (address) => first.consume(address),
  async together(address) {
    await claim();
    await Promise.all([first.consume(address), second.consume(address)]);
  },
  async 'in-turn'(address) {
    await claim();
    await first.consume(address);
    await second.consume(address);
  },
};

const [port, seconds] = process.argv.slice(2, 4).map(Number);
const work = WORK[process.argv[4]];
if (!(port > 0 && seconds > 0 && work)) {
  console.error('usage: node redis-peer.mjs PORT SECONDS charge|together|in-turn');
  process.exit(2);
}

const client = new Redis({ host: '127.0.0.1', port, enableAutoPipelining: true });
await once(client, 'ready');
const [first, second] = ['first', 'second'].map(
  (keyPrefix) =>
    new RateLimiterRedis({
      storeClient: client,
      keyPrefix,
      points: LIMIT,
      duration: WINDOW_SECONDS,
    }),
);

async function claim() {
  const claimed = await client.set(`once:${randomUUID()}`, 1, 'PX', NONCE_MS, 'NX');
  if (!claimed) throw new Error('a nonce came twice');
}

async function perSecond(duration) {
  const start = performance.now();
  let done = 0;
  async function keepWorking() {
    while (performance.now() - start < duration * 1000) {
      await work(randomAddress());
      done++;
    }
  }
  await Promise.all(Array.from({ length: IN_FLIGHT }, keepWorking));
  return Math.round((done * 1000) / (performance.now() - start));
}

await perSecond(WARM_UP_SECONDS);
console.log(JSON.stringify({ per_second: await perSecond(seconds) }));
client.disconnect();
