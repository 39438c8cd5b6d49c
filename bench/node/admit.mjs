// Admit one request and sign one proof: this package against rate-limiter-flexible in memory
// with node:crypto. Also the SvelteKit hooks, whole, against the same request
// without them. Prints the median nanoseconds of each. Needs `npm run build` in node/.

import assert from 'node:assert/strict';
import { createHmac, createSecretKey, randomBytes, randomFillSync } from 'node:crypto';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { HEADER, Keys, Limiter, Signer, Verifier } from '../../node/dist/index.js';
import { harmony } from '../../node/dist/sveltekit/index.js';
import { LIMIT, randomAddress, WINDOW_SECONDS } from './inputs.mjs';

const ROUNDS = 41;
const WARM_UP_ROUNDS = 5;
const inputs = Array.from({ length: 20_000 }, randomAddress);
// Several, as a server sees.
const PATHS = ['/login', '/contact', '/booking'];
const CALLS = PATHS.map((path) => `/auth${path}`);
const posts = (paths) => paths.map((path) => `POST ${path}`);

const secret = randomBytes(32);
const keys = Keys.parse(secret.toString('hex'));
const login = { limit: LIMIT, per: `${WINDOW_SECONDS}s`, routes: posts(PATHS) };
const limiter = new Limiter({ budgets: { login } });
const signer = new Signer({ keys });
const backend = { url: 'http://api', attest: posts(CALLS), keys };
const hooks = harmony({ policy: limiter, backend });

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

// Each runs through `count` inputs, and gives its last proof.
const contenders = {
  async ours(count) {
    let proof;
    for (let index = 0; index < count; index++) {
      const address = inputs[index];
      const admission = await limiter.admit({
        method: 'POST',
        path: PATHS[index % PATHS.length],
        address,
      });
      proof = signer.proof(admission, 'POST', CALLS[index % CALLS.length]);
    }
    return proof;
  },
  async peer(count) {
    let proof;
    for (let index = 0; index < count; index++) {
      const address = inputs[index];
      await peerLimiter.consume(address);
      const signed = `v1 ${keyId} ${Date.now()} ${nonce()} ${address} POST ${CALLS[index % CALLS.length]}`;
      proof = `${signed} ${createHmac('sha256', peerKey).update(signed, 'latin1').digest('hex')}`;
    }
    return proof;
  },
};

/** Serves `count` requests that each call the backend once. Nothing touches the network. */
async function serve({ handle, handleFetch }, count) {
  let proof;
  const fetch = async (request) => {
    proof = request.headers.get(HEADER);
    return new Response();
  };
  for (let index = 0; index < count; index++) {
    const id = PATHS[index % PATHS.length];
    const url = new URL(id, 'http://bff');
    const event = {
      url,
      request: new Request(url, { method: 'POST', headers: { 'x-forwarded-for': inputs[index] } }),
      route: { id },
      params: {},
      locals: {},
      getClientAddress: () => inputs[index],
    };
    const resolve = async () => {
      const request = new Request(backend.url + CALLS[index % CALLS.length], { method: 'POST' });
      await handleFetch({ event, request, fetch });
      return new Response();
    };
    await handle({ event, resolve });
  }
  return proof;
}

// What SvelteKit runs when an application has no hooks.
const noHooks = {
  handle: ({ event, resolve }) => resolve(event),
  handleFetch: ({ request, fetch }) => fetch(request),
};

const verifier = new Verifier(limiter, { keys });
const median = (values) => Math.round(values.toSorted((a, b) => a - b)[values.length >> 1]);

/** Runs each on `count` inputs, taking turns to go first. */
async function race(runners, count) {
  const names = Object.keys(runners);
  const times = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
    for (const name of round % 2 ? names : names.toReversed()) {
      const start = process.hrtime.bigint();
      const proof = await runners[name](count);
      const elapsed = Number(process.hrtime.bigint() - start);
      if (round >= 0) times[name].push(elapsed / count);

      if (name !== 'hooks_bare') {
        const visitor = await verifier.attest(proof, 'POST', CALLS[(count - 1) % CALLS.length]);
        assert.deepEqual(visitor, { attested: true, address: inputs[count - 1] });
      }
      // Lets finalizers run, as they would between a server's requests.
      await new Promise(setImmediate);
    }
  }
  return Object.fromEntries(names.map((name) => [name, median(times[name])]));
}

const servers = {
  hooks: (count) => serve(hooks, count),
  hooks_bare: (count) => serve(noHooks, count),
};
// One race after the other, so that the hooks' garbage is not collected on the others' time.
const figures = { ...(await race(contenders, inputs.length)), ...(await race(servers, 1000)) };
console.log(JSON.stringify(figures));
