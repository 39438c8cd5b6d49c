// Admit one request and sign one proof: this package against rate-limiter-flexible in memory
// with node:crypto. Prints the median nanoseconds of each. Needs `npm run build` in node/.

import assert from 'node:assert/strict';
import { createHmac, createSecretKey, randomBytes, randomFillSync } from 'node:crypto';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { Keys, Limiter, Signer, Verifier } from '../../node/dist/index.js';
import { LIMIT, randomAddress, WINDOW_SECONDS } from './inputs.mjs';

const ROUNDS = 41;
const WARM_UP_ROUNDS = 5;
const inputs = Array.from({ length: 20_000 }, randomAddress);

const secret = randomBytes(32);
const keys = Keys.parse(secret.toString('hex'));
const login = { limit: LIMIT, per: `${WINDOW_SECONDS}s`, routes: ['POST /login'] };
const limiter = new Limiter({ budgets: { login } });
const signer = new Signer({ keys });

// The peer gets every fair advantage: no route to match, no address to parse, no key prefix, a
// prepared key, and random bytes drawn in bulk.
const peerLimiter = new RateLimiterMemory({
  points: LIMIT,
  duration: WINDOW_SECONDS,
  keyPrefix: '',
});
const peerKey = createSecretKey(secret);
const [keyId] = keys.ids;
const pool = Buffer.alloc(12 * 1024);
let poolHex = '';
let used = 0;

function nonce() {
  if (used === poolHex.length) [poolHex, used] = [randomFillSync(pool).toString('hex'), 0];
  used += 24;
  return poolHex.slice(used - 24, used);
}

// Each runs through all the inputs, and gives its last proof.
const contenders = {
  async ours() {
    let proof;
    for (let index = 0; index < inputs.length; index++) {
      const address = inputs[index];
      const admission = await limiter.admit({ method: 'POST', path: '/login', address });
      proof = signer.proof(admission, 'POST', '/auth/login');
    }
    return proof;
  },
  async peer() {
    let proof;
    for (let index = 0; index < inputs.length; index++) {
      const address = inputs[index];
      await peerLimiter.consume(address);
      const signed = `v1 ${keyId} ${Date.now()} ${nonce()} ${address} POST /auth/login`;
      proof = `${signed} ${createHmac('sha256', peerKey).update(signed, 'latin1').digest('hex')}`;
    }
    return proof;
  },
};

const verifier = new Verifier(limiter, { keys });
const times = { ours: [], peer: [] };
for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
  for (const name of round % 2 ? ['ours', 'peer'] : ['peer', 'ours']) {
    const start = process.hrtime.bigint();
    const proof = await contenders[name]();
    const elapsed = Number(process.hrtime.bigint() - start);
    if (round >= 0) times[name].push(elapsed / inputs.length);

    const visitor = await verifier.attest(proof, 'POST', '/auth/login');
    assert.deepEqual(visitor, { attested: true, address: inputs.at(-1) });
    // Lets finalizers run, as they would between a server's requests.
    await new Promise(setImmediate);
  }
}

const median = (values) => Math.round(values.toSorted((a, b) => a - b)[values.length >> 1]);
console.log(JSON.stringify({ ours: median(times.ours), peer: median(times.peer) }));
