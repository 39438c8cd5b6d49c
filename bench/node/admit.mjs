// A request that is admitted and makes one signed call, in SvelteKit and in Next.js: with this
// package, with rate-limiter-flexible in memory and node:crypto, and with neither. Prints the
// median nanoseconds of each. Nothing touches the network. Needs `npm run build` in node/.

import assert from 'node:assert/strict';
import { createHmac, createSecretKey, randomBytes, randomFillSync } from 'node:crypto';
import { RateLimiterMemory } from 'rate-limiter-flexible';
import { HEADER, Keys, Limiter, Verifier } from '../../node/dist/index.js';
import { harmony as forNext } from '../../node/dist/next.js';
import { harmony as forSvelteKit } from '../../node/dist/sveltekit/index.js';
import { LIMIT, randomAddress, WINDOW_SECONDS } from './inputs.mjs';

const ROUNDS = 41;
const WARM_UP_ROUNDS = 8;
const REQUESTS = 1000;
const TIMEOUT_MS = 10_000;
// Several, as a server sees.
const PATHS = ['/login', '/contact', '/booking'];
const posts = (paths) => paths.map((path) => `POST ${path}`);
const BROWSER = {
  accept: '*/*',
  'accept-language': 'en-GB,en;q=0.9',
  'content-type': 'application/json',
  cookie: 'theme=dark',
  origin: 'http://bff',
  'user-agent': 'Mozilla/5.0',
};
const CALL = { method: 'POST', headers: { 'content-type': 'application/json' } };

const secret = randomBytes(32);
const keys = Keys.parse(secret.toString('hex'));
const limiter = new Limiter({
  address: { header: 'x-forwarded-for', trusted_proxies: ['platform'] },
  budgets: { login: { limit: LIMIT, per: `${WINDOW_SECONDS}s`, routes: posts(PATHS) } },
});
const backend = { url: 'http://api', attest: posts(PATHS.map((path) => `/auth${path}`)), keys };

/** The last call. Like the real `fetch`, this begins by making a `Request` of its arguments. */
let sent;
globalThis.fetch = async (input, init) => {
  sent = new Request(input, init);
  return new Response();
};

// The peer gets every fair advantage: no address to parse, no key prefix, a prepared key, random
// bytes drawn in bulk, no headers to strip, no device cookie, and no signal of the caller's.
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

function peerProof(address, method, path) {
  if (used === poolHex.length) [poolHex, used] = [randomFillSync(pool).toString('hex'), 0];
  used += 24;
  const nonce = poolHex.slice(used - 24, used);
  const signed = `v1 ${keyId} ${Date.now()} ${nonce} ${address} ${method} ${path}`;
  return `${signed} ${createHmac('sha256', peerKey).update(signed, 'latin1').digest('hex')}`;
}

/** `AbortSignal.timeout` is shorter to write, but slower. */
async function peerTimeout(call) {
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(), TIMEOUT_MS);
  try {
    return await call(deadline.signal);
  } finally {
    clearTimeout(timer);
  }
}

function peerFields(response, { remainingPoints, msBeforeNext }) {
  response.headers.set('ratelimit-limit', LIMIT);
  response.headers.set('ratelimit-remaining', remainingPoints);
  response.headers.set('ratelimit-reset', Math.ceil(msBeforeNext / 1000));
  return response;
}

const svelteKitHooks = {
  ours: forSvelteKit({ policy: limiter, backend }),
  peer: {
    async handle({ event, resolve }) {
      if (event.request.method !== 'POST' || !PATHS.includes(event.route.id)) return resolve(event);
      event.locals.address = event.getClientAddress();
      const standing = await peerLimiter.consume(event.locals.address);
      return peerFields(await resolve(event), standing);
    },
    handleFetch({ event, request, fetch }) {
      if (!request.url.startsWith(`${backend.url}/auth/`)) return fetch(request);
      const path = request.url.slice(backend.url.length);
      return peerTimeout((signal) => {
        const outgoing = new Request(request, { redirect: 'manual', signal });
        outgoing.headers.set(HEADER, peerProof(event.locals.address, request.method, path));
        return fetch(outgoing);
      });
    },
  },
  // What SvelteKit runs when an application has no hooks.
  bare: {
    handle: ({ event, resolve }) => resolve(event),
    handleFetch: ({ request, fetch }) => fetch(request),
  },
};

function inSvelteKit({ handle, handleFetch }) {
  return (request, id, address) => {
    const getClientAddress = () => address;
    const url = new URL(request.url);
    const event = { url, request, route: { id }, params: {}, locals: {}, getClientAddress };
    const resolve = async () => {
      await handleFetch({ event, request: new Request(`${backend.url}/auth${id}`, CALL), fetch });
      return new Response();
    };
    return handle({ event, resolve });
  };
}

// Only server actions call these two.
const { route } = forNext({ policy: limiter, backend, headers() {}, cookies() {} });
const nextHandlers = {
  ours: route('login', async (_, visit, path) => {
    await visit.fetch(`/auth${path}`, CALL);
    return new Response();
  }),
  async peer(request, path) {
    const chain = request.headers.get('x-forwarded-for');
    const address = chain.slice(chain.lastIndexOf(',') + 1).trim();
    const standing = await peerLimiter.consume(address);
    const headers = { ...CALL.headers, [HEADER]: peerProof(address, 'POST', `/auth${path}`) };
    await peerTimeout((signal) =>
      fetch(`${backend.url}/auth${path}`, { ...CALL, headers, redirect: 'manual', signal }),
    );
    return peerFields(new Response(), standing);
  },
  async bare(_, path) {
    await fetch(`${backend.url}/auth${path}`, CALL);
    return new Response();
  },
};

const verifier = new Verifier(limiter, { keys });
const median = (values) => Math.round(values.toSorted((a, b) => a - b)[values.length >> 1]);

/** Times one server, and checks its last request. */
async function time(name, serve, addresses) {
  let response;
  const start = process.hrtime.bigint();
  for (const [index, address] of addresses.entries()) {
    const path = PATHS[index % PATHS.length];
    const headers = { ...BROWSER, 'x-forwarded-for': address };
    const request = new Request(`http://bff${path}`, { method: 'POST', headers });
    response = await serve(request, path, address);
  }
  // Lets finalizers run, as they would between a server's requests.
  await new Promise(setImmediate);
  const elapsed = Number(process.hrtime.bigint() - start);

  if (name !== 'bare') {
    assert.deepEqual(
      await verifier.attest(sent.headers.get(HEADER), 'POST', new URL(sent.url).pathname),
      {
        attested: true,
        address: addresses.at(-1),
      },
    );
    assert.deepEqual(
      [sent.redirect, response.headers.get('ratelimit-limit')],
      ['manual', `${LIMIT}`],
    );
  }
  return elapsed / addresses.length;
}

/** Runs each on the same inputs, taking turns to go first. */
async function race(framework, servers) {
  const times = servers.map(([name, serve]) => ({ name, serve, rounds: [] }));
  for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
    const addresses = Array.from({ length: REQUESTS }, randomAddress);
    times.push(times.shift());
    for (const { name, serve, rounds } of round % 2 ? times : times.toReversed()) {
      const nanoseconds = await time(name, serve, addresses);
      if (round >= 0) rounds.push(nanoseconds);
    }
  }
  return times.map(({ name, rounds }) => [`${framework}_${name}`, median(rounds)]);
}

const svelteKit = Object.entries(svelteKitHooks).map(([name, hooks]) => [name, inSvelteKit(hooks)]);
const figures = [
  ...(await race('sveltekit', svelteKit)),
  ...(await race('next', Object.entries(nextHandlers))),
];
console.log(JSON.stringify(Object.fromEntries(figures)));
