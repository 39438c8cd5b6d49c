// The portable signer, held to the vectors and to whatever the native one does with each input.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { inspect } from 'node:util';
import * as native from 'harmony-visitor';
import * as portable from 'harmony-visitor/portable';
import { runScript } from './support/script.js';
import { KEY, recorder, serve } from './support/servers.js';
import { signVector } from './support/sign-vector.js';

const vectors = JSON.parse(readFileSync(new URL('../../tests/vectors.json', import.meta.url)));
const POST = { method: 'POST' };
const ADDRESS = '203.0.113.7';
const NAME = '__Host-harmony-device';
const token = (n) => `v1.1f14d07d.${n}.${'ab'.repeat(32)}`;

/** Both give the same for each input, or both throw; and the inputs do not all end alike. */
async function assertAgree(inputs, job) {
  const outcomes = new Set();
  for (const input of inputs) {
    const outcome = (side) => (async () => job(side, input))().catch(() => 'thrown');
    const expected = await outcome(native);
    assert.deepEqual(await outcome(portable), expected, inspect(input));
    outcomes.add(inspect(expected));
  }
  assert.ok(outcomes.size > 1);
}

async function backendOf(side, url, more) {
  const keys = await side.Keys.parse(KEY);
  return new side.Backend({ url, attest: ['POST /{*rest}'], keys, ...more });
}

const visitorOf = (side) => side.Admission.vouchedForByOwnLimiter(ADDRESS);

/** Seeded strings of up to `most` of these pieces. */
function* mixtures(pieces, most, count) {
  let seed = 1;
  const below = (limit) => {
    seed = (seed * 48271) % 2147483647;
    return seed % limit;
  };
  for (let made = 0; made < count; made++) {
    yield Array.from({ length: 1 + below(most) }, () => pieces[below(pieces.length)]).join('');
  }
}

test('the vectors', async () => {
  for (const vector of vectors.sign) assert.equal(await signVector(vector), vector.header);
  const { ids } = await portable.Keys.parse(Object.keys(vectors.key_ids).join(','));
  assert.deepEqual(ids, Object.values(vectors.key_ids));
  for (const { keys, ids } of vectors.key_lists) {
    const read = portable.Keys.parse(keys.join(','));
    if (ids === null) await assert.rejects(read, { name: 'ConfigError' });
    else assert.deepEqual((await read).ids, ids);
  }
});

test('keys are read alike, and never shown', async () => {
  const pieces = [KEY, KEY, '6B'.repeat(32), ',', '\n', '\r\n', ' ', '"', "'", 'x'];
  const texts = ['', `\ufeff"${KEY}"\n`, Array(17).fill(KEY).join(), ...mixtures(pieces, 5, 500)];
  await assertAgree(texts, async ({ Keys }, text) => (await Keys.parse(text)).ids);
  await assert.rejects(portable.Keys.parse(KEY.slice(1)), (error) => !/5a5a/.test(inspect(error)));
  assert.doesNotMatch(inspect(await portable.Keys.parse(KEY), { showHidden: true }), /5a5a/);
});

test('addresses are read alike', async () => {
  const written = `${ADDRESS} ${ADDRESS}:80 203.0.113.07 203.0.113.256 203.0.113 0xcb.0.113.7 0.0.0.0
    [2001:DB8::1]:443 [${ADDRESS}] fe80::1%eth0 ::ffff:${ADDRESS} ::${ADDRESS} ::ffff:0.0.0.0 ::
    64:ff9b::${ADDRESS} 1:0:0:2:0:0:0:3 1:0:0:2:3:0:0:4 1:0:2:3:4:5:6:7 ::1]/x ${ADDRESS},::1`;
  const mixed = mixtures(['::', ':', ':0', ':ffff', '1', ':0a', ':1.2.3.4', '%x'], 7, 2000);
  // Less the unspecified address with a zone, `::%x`, which is unknown to one and a mistake to the other.
  await assertAgree(
    [
      ...written.split(/\s+/),
      ` ${ADDRESS} `,
      '',
      null,
      ...[...mixed].filter((it) => !/^[:0]+%/.test(it)),
    ],
    ({ Admission }, address) => Admission.vouchedForByOwnLimiter(address).address,
  );
});

test('the same claims fit the format', async () => {
  // The first makes a proof of 2,048 bytes.
  const lengths = [1915, 1916];
  const paths = ['', 'a', '/a\n', '/é', ...lengths.map((length) => '/'.padEnd(length, 'a'))];
  const ascii = Array.from({ length: 128 }, (_, code) => String.fromCharCode(code));
  const claims = [...paths, ...ascii.map((it) => `/${it}`)].map((path) => ['POST', path]);
  claims.push(...['', ...ascii].map((method) => [method, '/']));
  const signers = new Map();
  for (const side of [native, portable]) {
    signers.set(side, new side.Signer({ keys: await side.Keys.parse(KEY) }));
  }
  await assertAgree(claims, async (side, claim) => {
    return (await signers.get(side).proof(visitorOf(side), ...claim))?.length;
  });
});

test('the same settings are refused', async () => {
  const hosts = `api api. api.internal api.home.arpa api.example.org internal.org 10.evil.org 10.0.0.1
    127.1 172.15.0.1 172.16.0.1 172.32.0.1 100.63.0.1 100.64.0.1 100.128.0.1 192.168.0.1 192.0.2.1
    169.254.0.1 [::1] [fd00::1] [fd::1] [fe80::1] [fec0::1] [2001:db8::1] [::ffff:10.0.0.1] a:b@api
    api/v1?x api/v1? api/#`;
  const routes = `/a|POST a|POTS /a|post /a|* /|POST //a|POST /a//b|POST /a/|POST /:id|POST /[id]
    |POST /a?b|POST /{*a}/b|POST /{a}b|POST /{}|POST /a/../b|POST /%2E|POST /é|POST /a\u200b|POST /a b`;
  const settings = [
    ...hosts.split(/\s+/).map((host) => ({ url: `http://${host}` })),
    ...routes.split('|').map((route) => ({ attest: [route] })),
    ...[{ url: 'https://api.example.org' }, { url: 'ftp://api' }, { url: undefined }],
    { url: 'http://api.example.org', dangerAllowPublicHttp: true },
    ...[{ attest: [] }, { timeoutMs: 0 }, { timeout: 5 }, { keys: KEY }, { keys: [KEY] }],
  ];
  // Nothing is sent.
  await assertAgree(settings, (side, more) =>
    backendOf(side, 'http://api', more).then(
      () => 'accepted',
      (error) => error.name,
    ),
  );
});

test('the same calls are signed, and go to the same path', async (t) => {
  const url = await serve(t, ({ url, headers }, response) =>
    response.end(`${url} ${headers[portable.HEADER]?.split(' ').slice(4, 7)}`),
  );
  const attest = ['POST /a', '* /u/{id}', 'POST /u/{id}/a/{*rest}', 'GET /é', 'POST /a.b/'];
  const pieces = ['/', '/a', '/u', '/u/x', '/..', '/%2e', '/%61', '%', '|', '?q', '#', '\\', 'é'];
  const targets = ['', 'a', '/é', '/a.b/', '/axb/', '/u/', '/u//a', ...mixtures(pieces, 4, 150)];
  const calls = targets.flatMap((target) => ['post', 'GET'].map((method) => [method, target]));
  await assertAgree(calls, async (side, [method, target]) => {
    const backend = await backendOf(side, `${url}/v%31//`, { attest });
    const init = { method, headers: { [side.HEADER]: 'a copied proof of no use to anyone' } };
    return (await backend.fetch(target, visitorOf(side), init)).text();
  });
});

test('the device cookie travels alike, both ways', async (t) => {
  const url = await serve(t, ({ headers }, response) => response.end(headers.cookie));
  const values = ['', 'junk', token(1), `"${token(1)}"`, `${token('01')}~${token(2)}`];
  values.push([1, 2, 3, 4, 5, 6].map(token).join('~'));
  const cookies = values.flatMap((value) => [`${NAME}=${value}`, `a=1; ${NAME} = ${value} ; b=2`]);
  cookies.push(`x${NAME}=${token(1)}`, `${NAME}; ${NAME}=${token(1)}`);

  const limiter = new native.Limiter({ budgets: { any: { limit: 999, per: '1h' } } });
  const own = [{}, { cookie: 'own=1' }, { cookie: `${NAME}=${token(9)}` }];
  const calls = cookies.flatMap((cookie) => own.map((headers) => [cookie, headers]));
  await assertAgree(calls, async (side, [cookie, headers]) => {
    const admission =
      side === native
        ? await limiter.admitTo('any', { address: ADDRESS, cookie })
        : portable.Admission.vouchedForByOwnLimiter(ADDRESS, cookie);
    return (await (await backendOf(side, url)).fetch('/', admission, { headers })).text();
  });
  await assertAgree(cookies, ({ DeviceCookie }, line) => {
    const answer = new Response(null, { headers: [['set-cookie', `${line}; Domain=a.test`]] });
    const [device, headers] = [
      DeviceCookie.inResponse(answer),
      new Headers({ 'set-cookie': 'a=1' }),
    ];
    device.addTo(headers);
    device.addTo(headers);
    return [device.isEmpty, headers.getSetCookie(), /abab/.test(inspect(device))];
  });
});

test('a redirect is returned, and a silent backend times out', async (t) => {
  const elsewhere = await recorder(t);
  const url = await serve(t, (request, response) => {
    if (request.url === '/moved') response.writeHead(307, { location: elsewhere.url }).end();
  });
  const init = { ...POST, redirect: 'follow' };
  const answer = await (await backendOf(portable, url)).fetch('/moved', visitorOf(portable), init);
  assert.deepEqual([answer.status, elsewhere.seen], [307, []]);
  const hasty = await backendOf(portable, url, { timeoutMs: 20 });
  await assert.rejects(hasty.fetch('/silent'), { name: 'TimeoutError' });
});

test('signing takes nothing but an admission, and each proof is new', async () => {
  const signer = new portable.Signer({ keys: await portable.Keys.parse(KEY) });
  for (const fake of [ADDRESS, { address: ADDRESS }, undefined]) {
    await assert.rejects(signer.proof(fake, 'POST', '/'), /needs the Admission/);
  }
  const nonce = async () => (await signer.proof(visitorOf(portable), 'POST', '/')).split(' ')[3];
  assert.notEqual(await nonce(), await nonce());
});

test('a listed call that goes without a proof warns once for each cause', async (t) => {
  const { url, seen } = await recorder(t);
  const { stderr } = await runScript(`
    import { Admission, Backend, Keys } from 'harmony-visitor/portable';
    const backend = new Backend({ url: '${url}', attest: ['GET /u/{email}'], keys: await Keys.parse() });
    for (const path of ['/u/ada', '/u/ada', '/other']) {
      await backend.fetch(path);
      await backend.fetch(path, Admission.vouchedForByOwnLimiter('${ADDRESS}'));
    }`);
  assert.match(stderr, /^.*GET \/u\/\{email\} .*no admission.*\n.*no key.*\n$/);
  assert.equal(seen.length, 6);
});
