// The options and corners of harmony-visitor/next. e2e/ runs it inside Next.js.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HEADER, Keys, Limiter, LoginBudget } from 'harmony-visitor';
import { harmony } from 'harmony-visitor/next';
import { runScript } from './support/script.js';
import { KEY, recorder } from './support/servers.js';

const keys = Keys.parse(KEY);
const address = { header: 'x-forwarded-for', trusted_proxies: ['platform'] };
const budgets = {
  login: { limit: 2, per: '15m', count: 'failures', account_multiplier: 2 },
  emails: { limit: 1, per: '1h' },
};
const SENT = { 'x-forwarded-for': '198.51.100.1, 203.0.113.7', 'accept-language': 'fr' };
const POST = { method: 'POST' };
const post = (more) => new Request('http://bff/api', { ...POST, headers: { ...SENT, ...more } });

function setUp(options) {
  const jar = [];
  const next = {
    headers: async () => new Headers(SENT),
    cookies: async () => ({ set: (cookie) => jar.push(cookie) }),
  };
  return { jar, ...harmony({ policy: new Limiter({ address, budgets }), ...next, ...options }) };
}

function deviceOfAda() {
  const logins = new LoginBudget(new Limiter({ budgets }).budget('emails'), { keys });
  return logins.remember('ada@example.org', { headers: {} });
}

test('it does not start unless the policy says that a proxy is in front', () => {
  const proxied = { ...address, trusted_proxies: ['private', 'loopback'] };
  for (const policy of [{ budgets }, { address: proxied, budgets }]) {
    assert.throws(() => setUp({ policy }), { name: 'ConfigError', message: /list "platform"/ });
  }
});

test('mistakes are named', async (t) => {
  assert.throws(() => setUp({ cookies: undefined }), /from 'next\/headers'/);
  const { route, admit } = setUp();
  assert.throws(() => route('logn', () => {}), /no budget is named/);
  await assert.rejects(admit([]), /name a budget/);
  await assert.rejects((await admit('login')).fetch('/x'), /needs the option `backend`/);
  process.env.NEXT_PUBLIC_HARMONY_BFF_VISITOR_KEY = KEY;
  t.after(() => delete process.env.NEXT_PUBLIC_HARMONY_BFF_VISITOR_KEY);
  assert.throws(setUp, /would be sent to browsers/);
});

test('a route pays all its budgets or none, and never sees an incoming proof', async () => {
  const { route, limiter } = setUp();
  const handler = route(['login', 'emails'], (request, visit, context) =>
    Response.json([visit.address, request.headers.has(HEADER), context]),
  );
  const served = await handler(post({ [HEADER]: 'mine' }), 'context');
  assert.deepEqual(await served.json(), ['203.0.113.7', false, 'context']);
  assert.equal(served.headers.get('ratelimit-remaining'), '0');
  const refused = await handler(post());
  assert.deepEqual([refused.status, refused.headers.get('content-language')], [429, 'fr']);
  assert.equal((await limiter.peek({ address: '203.0.113.7' })).login.remaining, 1);
});

test("an action is refused in the page's language, and has nothing to call with", async () => {
  const { admit } = setUp({ account: async () => 'ada' });
  await (await admit('login')).succeeded();
  for (let count = 0; count < 4; count++) assert.equal((await admit('login')).refused, undefined);
  const { refused, ...rest } = await admit('login', { language: 'en' });
  assert.deepEqual([refused.status, refused.code, rest], [429, 'rate_limited', {}]);
  assert.match(refused.message, /^Too many/);
});

test('nothing is signed once limit() has refused', async (t) => {
  const { url, seen } = await recorder(t);
  const visit = await setUp({ backend: { url, attest: ['POST /x'], keys } }).admit('login');
  for (const status of [undefined, 429]) {
    assert.equal((await visit.limit('emails', { email: 'ada@example.org' }))?.status, status);
    await visit.fetch('/x', POST);
  }
  const signed = seen.map(({ headers }) => headers[HEADER]?.split(' ')[4]);
  assert.deepEqual(signed, ['203.0.113.7', undefined]);
});

test("a reload's header applies at once", async () => {
  const { route, limiter } = setUp();
  const handler = route('login', (_, visit) => new Response(visit.address));
  const found = async (more) => (await handler(post(more))).text();
  assert.equal(await found(), '203.0.113.7');
  limiter.reload({ address: { ...address, header: 'CF-Connecting-IP' }, budgets });
  assert.equal(await found({ 'cf-connecting-ip': '192.0.2.1' }), '192.0.2.1');
  limiter.reload({ address: { ...address, hops: 1, lenient: true }, budgets });
  assert.equal(await found({ 'x-forwarded-for': '', 'x-real-ip': '192.0.2.2' }), '192.0.2.2');
});

test('of several backends each has its own key, and only the first knows devices', async (t) => {
  const device = deviceOfAda();
  const answer = (_, response) => {
    device.addTo(response);
    response.end();
  };
  const [shared, elsewhere] = [await recorder(t, answer), await recorder(t, answer)];
  const otherKeys = Keys.parse('6b'.repeat(32));
  const backend = [
    { url: shared.url, attest: ['POST /x'], keys },
    { url: `${shared.url}/billing`, attest: ['POST /x'], keys: otherKeys },
  ];
  const { admit, route, jar } = setUp({ backend });
  await (await admit('login')).fetch(`${shared.url}/billing/x`, POST);
  assert.deepEqual(jar, []);
  await (await admit('login')).fetch('/x', POST);
  const [{ name, value, maxAge, secure, httpOnly }] = jar;
  assert.deepEqual([maxAge, secure, httpOnly], [180 * 86_400, true, true]);

  const cookie = `${name}=${value}`;
  const response = await route('emails', async (_, visit) => {
    const init = { ...POST, headers: { [HEADER]: 'copied' } };
    const urls = [`${shared.url}/billing/x`, `${shared.url}/x`, `${elsewhere.url}/x`];
    for (const url of urls) await visit.fetch(url, init);
    return Response.redirect('http://bff/');
  })(post({ cookie }));
  assert.ok(response.headers.get('set-cookie').startsWith(`${cookie};`));
  const calls = [...shared.seen.slice(2), ...elsewhere.seen];
  assert.deepEqual(
    calls.map(({ headers }) => [headers[HEADER]?.split(' ')[1], headers.cookie]),
    [
      [otherKeys.ids[0], undefined],
      [keys.ids[0], cookie],
      [undefined, undefined],
    ],
  );
  assert.throws(() => setUp({ backend: [backend[0], backend[0]] }), /the same `url`/);
});

test("a call beside the backend's prefix is no call to the backend", async (t) => {
  const device = deviceOfAda();
  const { url, seen } = await recorder(t, (_, response) => {
    device.addTo(response);
    response.end();
  });
  const { name, value } = device.parts();
  const headers = () => new Headers({ ...SENT, cookie: `${name}=${value}` });
  const backend = { url: `${url}/auth`, attest: ['POST /x'], keys };
  async function call(path) {
    const { admit, jar } = setUp({ backend, headers });
    await (await admit('login')).fetch(url + path, POST);
    const sent = seen.pop().headers;
    return { gets: 'cookie' in sent, sets: jar.length > 0, signed: HEADER in sent };
  }
  for (const path of ['/other', '/authors/x', '/auth/../other', '/?/auth/']) {
    assert.deepEqual(await call(path), { gets: false, sets: false, signed: false }, path);
  }
  for (const path of ['/auth', '/auth?a=b', '/auth/x', '//%61uth/x']) {
    assert.deepEqual(
      await call(path),
      { gets: true, sets: true, signed: path.endsWith('x') },
      path,
    );
  }
});

/** As Next.js patches it: a `Request` is made anew from its parts, and its body as a stream. */
function patchFetch(t) {
  const [original, calls] = [fetch, []];
  t.after(() => {
    globalThis.fetch = original;
  });
  globalThis.fetch = (input, init) => {
    calls.push(init);
    if (!(input instanceof Request)) return original(input, init);
    const { url, method, headers, body, redirect, signal } = new Request(input, init);
    return original(new Request(url, { method, headers, body, redirect, signal, duplex: 'half' }));
  };
  return calls;
}

test("a call keeps its length, signal and options through Next's fetch", async (t) => {
  const [{ url, seen }, elsewhere] = [await recorder(t), await recorder(t)];
  const visit = await setUp({ backend: { url, attest: ['POST /x'], keys } }).admit('login');
  const calls = patchFetch(t);
  const init = { ...POST, body: 'four', next: { revalidate: 0 } };
  for (const target of ['/x', `${url}/x`, new URL(`${url}/x`), `${elsewhere.url}/x`]) {
    await visit.fetch(target, init);
    assert.equal(calls.at(-1).next, init.next);
    await visit.fetch(target, new Request('http://bff/', init));
  }
  const arrived = ({ headers }) => [headers['content-length'], HEADER in headers];
  assert.deepEqual(seen.map(arrived), Array(6).fill(['4', true]));
  assert.deepEqual(elsewhere.seen.map(arrived), Array(2).fill(['4', false]));
  // The signal of a `Request` that is made on the way stops following once that is collected.
  for (const given of calls.slice(0, 6)) assert.ok(given.signal);
});

test('a call to a whole URL has the time-out of its backend', async (t) => {
  const { url } = await recorder(t, () => {});
  const backend = { url, attest: ['POST /x'], keys, timeoutMs: 20 };
  const visit = await setUp({ backend }).admit('login');
  patchFetch(t);
  await assert.rejects(visit.fetch(`${url}/x`, POST), { name: 'TimeoutError' });
});

test('a handler that throws, as redirect() does, still sets the device cookie', async (t) => {
  const device = deviceOfAda();
  const { url } = await recorder(t, (_, response) => {
    device.addTo(response);
    response.end();
  });
  const { route, jar } = setUp({ backend: { url, attest: ['POST /x'], keys } });
  const redirect = new Error('NEXT_REDIRECT');
  const handler = route('login', async (_, visit) => {
    await visit.fetch('/x', POST);
    throw redirect;
  });
  await assert.rejects(handler(post()), (error) => error === redirect);
  const attributes = { path: '/', secure: true, httpOnly: true, sameSite: 'lax' };
  assert.deepEqual(jar, [{ ...device.parts(), ...attributes }]);
});

test('a build loads nothing, even if the module takes `limiter`', async () => {
  const { stdout } = await runScript(
    `import * as next from 'harmony-visitor/next';
    import * as sveltekit from 'harmony-visitor/sveltekit';
    const forNext = (policy) => next.harmony({ policy, headers() {}, cookies() {} });
    for (const make of [forNext, (policy) => sveltekit.harmony({ policy })]) {
      const { limiter: unused } = make('missing.toml');
      const { limiter } = make(${JSON.stringify({ address, budgets })});
      console.log(String((await limiter.peek({ address: '203.0.113.7' })).login.limit));
    }`,
    { NEXT_PHASE: 'phase-production-build', SVELTEKIT_FORK: 'true' },
  );
  assert.equal(stdout, '2\n2\n');
});
