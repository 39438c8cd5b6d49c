// Paths and addresses that must give no way round a budget, through every entry.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Admission, Keys, Limiter, Verifier } from 'harmony-visitor';
import { harmony } from 'harmony-visitor/sveltekit';
import { eventFor } from './support/events.js';
import { KEY } from './support/servers.js';

const keys = Keys.parse(KEY);
const address = '203.0.113.7';
const backend = { url: 'http://api', attest: ['POST /auth/login'], keys };
const login = { limit: 1, per: '15m', routes: ['POST /auth/login'] };
const project = { limit: 1, per: '15m', routes: ['GET /projects/{id}'] };
const resolve = () => new Response();

const statusOf = (outcome) =>
  outcome.then(
    () => 200,
    (refusal) => refusal.status,
  );
const incoming = (method, url) => ({
  method,
  url,
  headers: {},
  rawHeaders: [],
  socket: { remoteAddress: address },
});

const ENTRIES = {
  admit: (limiter) => (method, path) => statusOf(limiter.admit({ method, path, address })),
  admitRequest: (limiter) => (method, path) =>
    statusOf(limiter.admitRequest(incoming(method, path))),
  verify(limiter) {
    const verifier = new Verifier(limiter, { keys });
    return (method, path) => statusOf(verifier.verify(incoming(method, path)));
  },
  handle(policy) {
    const { handle } = harmony({ policy, backend });
    return async (method, path) => {
      const event = eventFor(path, { id: null });
      event.request = new Request(event.url, { method });
      return (await handle({ event, resolve })).status;
    };
  },
};

for (const [name, entry] of Object.entries(ENTRIES)) {
  test(`${name} charges respellings, and no honest path`, async () => {
    const send = entry(new Limiter({ budgets: { login, project } }));
    assert.deepEqual(
      [await send('POST', '/auth/login'), await send('GET', '/projects/a')],
      [200, 200],
    );
    for (const path of [
      '/auth/login;x/y',
      '/auth;%2Fx/login',
      '//x/auth/login',
      '/auth/x%2Fy/..\\login',
      '/auth/login.json',
    ]) {
      assert.equal(await send('POST', path), 429, path);
    }
    assert.equal(await send('GET', '/projects/b'), 429);
    assert.equal(await send('GET', '/projects/a%2Fb/issues'), 200);
    assert.equal(await send('GET', '/projects/a.json/issues'), 200);
  });
}

test('a route with a character that does not show stops the start', () => {
  const budgets = { login: { ...login, routes: ['POST /login\u200b'] } };
  assert.throws(() => new Limiter({ budgets }), /does not show/);
});

test('an unspecified address is unknown', async () => {
  const { handle, limiter } = harmony({ policy: new Limiter({ budgets: { login } }), backend });
  for (const address of ['0.0.0.0', '::', '::ffff:0.0.0.0']) {
    await assert.rejects(limiter.admitTo('login', { address }), { code: 'address_unknown' });
    const event = eventFor('/auth/login', { getClientAddress: () => address });
    assert.equal((await handle({ event, resolve })).status, 503);
    assert.equal(Admission.vouchedForByOwnLimiter(address).address, undefined);
  }
});

test('a NAT64 address counts as the IPv4 address inside', async () => {
  const limiter = new Limiter({ address: { nat64: ['2001:db8:64::/96'] }, budgets: { login } });
  const send = (address) => statusOf(limiter.admitTo('login', { address }));
  assert.equal(await send('2001:db8:64::203.0.113.7'), 200);
  assert.equal(await send('2001:db8:64::198.51.100.9'), 200);
  assert.equal(await send('203.0.113.7'), 429);
});

test("CloudFront's address loses its port, and no other header's loses anything", async () => {
  async function signedFor(variable, header, text) {
    process.env[variable] = header;
    const { handle, handleFetch } = harmony({
      policy: new Limiter({ budgets: { login } }),
      backend,
    });
    delete process.env[variable];
    const headers = { 'cloudfront-viewer-address': text, 'x-real-ip': text };
    const event = eventFor('/auth/login', { headers, getClientAddress: () => text });
    await handle({ event, resolve });
    const request = new Request('http://api/auth/login', { method: 'POST' });
    const fetch = async ({ headers }) => new Response(headers.get('x-harmony-bff-visitor'));
    return (await (await handleFetch({ event, request, fetch })).text()).split(' ')[4];
  }
  for (const [variable, header, text, expected] of [
    [
      'ADDRESS_HEADER',
      'cloudfront-viewer-address',
      '2001:db8:1:2:a:b:c:d:46532',
      '2001:db8:1:2:a:b:c:d',
    ],
    ['ADDRESS_HEADER', 'cloudfront-viewer-address', '203.0.113.7:443', '203.0.113.7'],
    ['MY_ADDRESS_HEADER', 'CloudFront-Viewer-Address', '2001:db8::1:443', '2001:db8::1'],
    ['ADDRESS_HEADER', 'x-real-ip', '2001:db8::1:443', '2001:db8::1:443'],
  ]) {
    assert.equal(await signedFor(variable, header, text), expected);
  }
});
