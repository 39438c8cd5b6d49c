// The entry for the Fetch API.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Admission, HEADER, Keys, Limiter, Signer, tryAgainIn, Verifier } from 'harmony-visitor';
import { runScript } from './support/script.js';
import { KEY } from './support/servers.js';

const keys = Keys.parse(KEY);
const budgets = { login: { limit: 1, per: '15m', routes: ['POST /login'] } };
const XFF = 'x-forwarded-for';
const CHAIN = { [XFF]: '198.51.100.1, 203.0.113.7' };

const behind = (trusted_proxies, more) =>
  new Limiter({ address: { header: XFF, trusted_proxies, ...more }, budgets });
const post = (headers) => new Request('http://bff/login?next=/', { method: 'POST', headers });
const SHAPES = {
  'a Request': (request, peer) => (peer === undefined ? request : { request, peer }),
  'bare Headers': ({ headers }, peer) => ({ method: 'POST', path: '/login', headers, peer }),
};

for (const [name, shape] of Object.entries(SHAPES)) {
  const addressOf = async (limiter, peer, headers = CHAIN) =>
    (await limiter.admitRequest(shape(post(headers), peer))).address;

  test(`${name} is admitted by the policy's [address] table`, async () => {
    assert.equal(await addressOf(behind(['platform'])), '203.0.113.7');
    assert.equal(await addressOf(behind(['platform'], { hops: 2 })), '198.51.100.1');
    assert.equal(await addressOf(behind(['10.0.0.1']), '::ffff:10.0.0.1'), '203.0.113.7');
    assert.equal(await addressOf(behind(['platform']), '192.0.2.9'), '192.0.2.9');

    const limiter = new Limiter({ budgets });
    assert.equal(await addressOf(limiter, '192.0.2.9'), '192.0.2.9');
    await assert.rejects(addressOf(limiter, '192.0.2.9'), { status: 429, address: '192.0.2.9' });
  });

  test(`${name} with no peer is never believed unless the policy says so`, async () => {
    const unknown = { code: 'address_unknown', address: undefined };
    for (const limiter of [new Limiter({ budgets }), behind(['private', 'loopback', 'unix'])]) {
      await assert.rejects(addressOf(limiter), unknown);
    }
    await assert.rejects(addressOf(behind(['platform']), ''), unknown);
    const twice = ['198.51.100.1', '203.0.113.7'].map((address) => ['x-real-ip', address]);
    const single = behind(['platform'], { header: 'x-real-ip' });
    await assert.rejects(addressOf(single, undefined, twice), unknown);

    const lax = behind(['private'], { when_unknown: 'allow' });
    const admission = await lax.admitRequest(shape(post(CHAIN)));
    assert.equal(new Signer({ keys }).proof(admission, 'POST', '/login'), undefined);
  });

  test(`${name} is verified, and loses its proof`, async () => {
    const verifier = new Verifier(new Limiter({ budgets }), { keys });
    const admission = Admission.vouchedForByOwnLimiter('192.0.2.1');
    const proof = new Signer({ keys }).proof(admission, 'POST', '/login');
    const request = post({ [HEADER]: proof });
    const { visitor } = await verifier.verify(shape(request));
    assert.deepEqual(visitor, { attested: true, address: '192.0.2.1' });
    assert.equal(request.headers.has(HEADER), false);

    const replay = await verifier.verify(shape(post({ [HEADER]: proof }), '10.0.0.1'));
    assert.deepEqual([replay.visitor.reason, replay.visitor.address], ['replayed', '10.0.0.1']);
    assert.equal((await verifier.verify(shape(post(CHAIN)))).visitor.address, '0.0.0.0');
    const other = shape(post({ [XFF]: '198.51.100.2' }));
    await assert.rejects(verifier.verify(other), { status: 429 });
  });
}

test('a request with no peer earns one warning, which names the cure', async () => {
  const { stderr } = await runScript(`import { Limiter } from 'harmony-visitor';
    const limiter = new Limiter(${JSON.stringify({ budgets })});
    for (const _ of [1, 2]) await limiter.admitRequest(new Request('http://bff/'));`);
  assert.equal(stderr.match(/list "platform" in address.trusted_proxies/g).length, 1);
});

test('a wait is worded for the visitor', () => {
  assert.equal(tryAgainIn(121), 'Try again in 3 minutes');
  assert.equal(tryAgainIn(1, 'de, fr-CA;q=0.8'), 'Réessayez dans 1 seconde');
  for (const wait of [NaN, -1]) assert.throws(() => tryAgainIn(wait), /number of seconds/);
});
