import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { inspect } from 'node:util';
import { ConfigError, Keys, Limiter, Refusal, Signer } from 'harmony-visitor';
import { ManualClock } from 'harmony-visitor/testing';
import { call, KEY, serve } from './support/servers.js';

const login = { limit: 2, per: '15m', routes: ['POST /login'] };
const from = (address, more) => ({ method: 'POST', path: '/login', address, ...more });

function listener(limiter) {
  return (request, response) =>
    limiter.admitRequest(request).then(
      (admission) => response.writeHead(200, admission?.headers).end(admission?.address),
      (refusal) => refusal.send(response),
    );
}

test('a window refuses until it has passed', async () => {
  const clock = new ManualClock();
  const limiter = new Limiter({ budgets: { login } }, { clock });
  const first = await limiter.admit(from('::ffff:203.0.113.7'));
  assert.equal(first.address, '203.0.113.7');
  assert.deepEqual(first.standing, { limit: 2, remaining: 1, reset: 900 });
  await limiter.admit(from('203.0.113.7:50001', { path: '/login?next=/' }));

  clock.advance(899_800);
  const refusal = await limiter.admit(from('203.0.113.7')).catch((error) => error);
  assert.ok(refusal instanceof Refusal);
  assert.deepEqual([refusal.status, refusal.budget, refusal.retryAfter], [429, 'login', 1]);
  assert.deepEqual(refusal.data('de, fr;q=0.5, \u{1f600}\n'), {
    code: 'rate_limited',
    message: 'Trop de tentatives. Réessayez dans 1 seconde.',
    retry_after: 1,
  });
  assert.ok(await limiter.admit(from('203.0.113.8')));
  clock.advance(200);
  assert.ok(await limiter.admit(from('203.0.113.7')));
});

test('an unknown address is 503 only where a budget applies', async () => {
  const limiter = new Limiter({ budgets: { login } });
  for (const address of [undefined, null, '', 'unknown', '203.0.113.7, 10.0.0.1', '\ud800']) {
    await assert.rejects(limiter.admit(from(address)), { code: 'address_unknown', status: 503 });
    assert.equal(await limiter.admit(from(address, { path: '/health' })), undefined);
  }
});

test('a request that one budget refuses is charged to no other', async () => {
  const limiter = new Limiter({ budgets: { z: { ...login, limit: 1 }, a: login } });
  await limiter.admit(from('203.0.113.7'));
  await assert.rejects(limiter.admit(from('203.0.113.7')), { budget: 'z' });
  assert.equal((await limiter.budget('a').peek({ address: '203.0.113.7' })).remaining, 1);
});

test('an account has a multiplied budget, and an empty id is no account', async () => {
  const limiter = new Limiter({ budgets: { login: { ...login, account_multiplier: 3 } } });
  const limitOf = async (account) =>
    (await limiter.admit(from('203.0.113.7', { account }))).standing.limit;
  assert.deepEqual([await limitOf('ada'), await limitOf('')], [6, 2]);
});

test('a handler charges, peeks, refunds and resets', async () => {
  const limiter = new Limiter({ budgets: { emails: { limit: 3, per: '1h' } } });
  const emails = limiter.budget('emails');
  const ada = { email: 'ada@example.org' };
  const receipt = await emails.charge({ email: ' Ada@Example.org' }, 3);
  assert.equal(receipt.remaining, 0);

  const refusal = await emails.charge(ada).catch((error) => error);
  assert.equal(refusal.toResponse().status, 429);
  assert.equal(refusal.toResponse().headers.get('ratelimit-remaining'), null);
  assert.equal((await emails.peek({ tenant: ada.email })).remaining, 3);
  assert.deepEqual([await receipt.refund(), await receipt.refund()], [true, false]);
  await emails.charge(ada);
  await emails.reset(ada);
  assert.equal((await emails.peek(ada)).remaining, 3);
});

test('a bad argument is an error, never a free pass', async () => {
  const limiter = new Limiter({ budgets: { login } });
  const budget = limiter.budget('login');
  for (const cost of [-1, 0.5, NaN, 2 ** 32]) {
    await assert.rejects(budget.charge({ other: 'x' }, cost), /whole number/);
  }
  for (const subject of [
    'x',
    null,
    {},
    { email: null },
    { mail: 'x' },
    { email: 'x', other: 'y' },
  ]) {
    await assert.rejects(budget.charge(subject), /a subject/);
  }
  await assert.rejects(limiter.admit({ address: '203.0.113.7' }), /String/);
  await assert.rejects(limiter.admitTo('logn', from('203.0.113.7')), /no budget is named "logn"/);
  assert.throws(() => limiter.budget('logn'), ConfigError);
});

test('a mistake in a policy names its place and hides passwords', () => {
  for (const [policy, message] of [
    ['missing.toml', /missing\.toml: cannot read the policy/],
    [new URL(import.meta.url), /limiter\.test\.js: line 1/],
    [undefined, /empty/],
    [{ budgets: new Map([['login', login]]) }, /empty/],
    [{ budgets: { login: { ...login, limt: 1 } } }, /budgets\.login\.limt: unknown field/],
    [{ budgets: { login: { ...login, limit: 0 } } }, /budgets\.login\.limit/],
    [{ budgets: { login: { ...login, burst: NaN } } }, /burst is NaN/],
    [{ store: 'redis://:hunter2@127.0.0.1' }, /store: a URL does not belong here/],
  ]) {
    assert.throws(
      () => new Limiter(policy),
      (error) => {
        assert.ok(error instanceof ConfigError && error.cause instanceof Error);
        assert.match(error.message, message);
        assert.doesNotMatch(inspect(error), /hunter2/);
        return true;
      },
    );
  }
});

test("a request's address follows the policy", async (t) => {
  const behind = (proxy) => ({ header: 'cf-connecting-ip', trusted_proxies: [proxy] });
  const start = (address) => serve(t, listener(new Limiter({ address, budgets: { login } })));
  const ask = (url, value) => call(url, '/login', { headers: { 'cf-connecting-ip': value } });

  const trusting = await start(behind('loopback'));
  const { body, headers } = await ask(trusting, '203.0.113.7');
  assert.deepEqual([body, headers['ratelimit-remaining']], ['203.0.113.7', '1']);
  assert.equal((await ask(trusting, ['203.0.113.7', '203.0.113.8'])).status, 503);
  assert.equal((await ask(await start(behind('192.0.2.1')), '203.0.113.7')).body, '127.0.0.1');
});

test('a Unix socket can be trusted, and a closed TCP socket is not one', async (t) => {
  const address = { header: 'x-real-ip', trusted_proxies: ['unix'] };
  const limiter = new Limiter({ address, budgets: { login } });
  const headers = { 'x-real-ip': '203.0.113.7' };

  const folder = mkdtempSync(join(tmpdir(), 'harmony-'));
  const socketPath = join(folder, 'socket');
  const server = createServer(listener(limiter)).listen(socketPath);
  t.after(() => server.close(() => rmSync(folder, { recursive: true })));
  await once(server, 'listening');
  const { body } = await call('http://localhost', '/login', { socketPath, headers });
  assert.equal(body, '203.0.113.7');

  let outcome;
  const url = await serve(t, (request) => {
    request.socket.destroy();
    outcome = limiter.admitRequest(request).catch((refusal) => refusal.code);
  });
  await assert.rejects(call(url, '/login', { headers }));
  assert.equal(await outcome, 'address_unknown');
});

test('no request target reaches a route more cheaply', async (t) => {
  const url = await serve(t, listener(new Limiter({ budgets: { login } })));
  await Promise.all([call(url, '/login'), call(url, '/login')]);
  for (const target of [
    '//login',
    '/%6cogin',
    '/login#x',
    '//host/login',
    '/\\host/login',
    'http://host/login?x',
    'http://host:99999/login',
  ]) {
    const { status, headers } = await call(url, target, { headers: { 'accept-language': 'fr' } });
    assert.deepEqual([status, headers['content-language']], [429, 'fr'], target);
  }
});

test('long or accented text is counted and signed like short ASCII', async () => {
  const wide = { limit: 100, per: '1h', routes: ['POST /{any}'], account_multiplier: 2 };
  const limiter = new Limiter({ budgets: { wide } });
  const signer = new Signer({ keys: Keys.parse(KEY) });
  const paths = ['/a', '/é', '/\u012f', ...[126, 127, 300].map((size) => `/${'a'.repeat(size)}`)];

  for (const address of ['255.0.113.255', 'ffff:db8:8000::8000:1', '::1']) {
    for (const [index, path] of paths.entries()) {
      const admission = await limiter.admit(from(address, { path }));
      assert.deepEqual([admission.address, admission.standing.remaining], [address, 99 - index]);
      const signed = signer.proof(admission, 'PUT', path)?.split(' ').slice(4, 7);
      assert.deepEqual(signed, path.startsWith('/a') ? [address, 'PUT', path] : undefined);
    }
  }
  for (const account of ['i', '\u0169', 'i'.repeat(127), 'i'.repeat(128)]) {
    assert.equal((await limiter.admit(from(undefined, { account }))).standing.remaining, 199);
    const admission = await limiter.admit(from('', { account }));
    assert.deepEqual([admission.address, admission.standing.remaining], [undefined, 198]);
    assert.equal(signer.proof(admission, 'PUT', '/a'), undefined);
  }
});

test('a sentence can be changed, and a language added', async () => {
  const messages = {
    en: { rate_limited: 'Wait "{wait}".' },
    de: { rate_limited: 'Warten Sie {wait}.', unavailable: 'Später.' },
  };
  const policy = { budgets: { login: { limit: 1, per: '15m' } } };
  const limiter = new Limiter(policy, { messages, language: 'de' });
  const attempt = (address) => limiter.admitTo('login', { address }).catch((refusal) => refusal);
  await attempt('203.0.113.7');
  const spent = await attempt('203.0.113.7');
  assert.deepEqual(
    ['en', 'es', 'é\n,fr'].map((language) => spent.data(language).message),
    ['Wait "15 minutes".', 'Warten Sie 15 min.', 'Trop de tentatives. Réessayez dans 15 minutes.'],
  );
  assert.equal((await attempt()).data('de-AT').message, 'Später.');
  for (const de of [{ rate_limited: 'x' }, { ratelimited: 'x' }, 'x', { unavailable: 1 }]) {
    assert.throws(() => new Limiter(policy, { messages: { de } }), { name: 'ConfigError' });
  }
});
