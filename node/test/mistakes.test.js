// What callers without types get wrong.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inspect } from 'node:util';
import { Admission, Backend, Keys, Limiter, Signer, Verifier } from 'harmony-visitor';
import { harmony } from 'harmony-visitor/sveltekit';
import { signExactly } from 'harmony-visitor/testing';
import { KEY } from './support/servers.js';

const keys = Keys.parse(KEY);
const policy = { budgets: { login: { limit: 1, per: '1h', routes: ['POST /login'] } } };
const limiter = new Limiter(policy);
const backend = { url: 'http://api', attest: ['POST /login'], keys };

test('an argument of the wrong type is never quoted', async () => {
  const attempt = { method: 'POST', path: '/login', address: '203.0.113.7' };
  const admission = Admission.vouchedForByOwnLimiter(attempt.address);
  const verifier = new Verifier(limiter, { keys });
  const incoming = { url: '/', method: 'GET', headers: {}, rawHeaders: [], socket: {} };
  for (const call of [
    (secret) => Keys.parse(secret),
    (secret) => Keys.fromFile(secret),
    (secret) => keys.replace(secret),
    (secret) => Admission.vouchedForByOwnLimiter(secret),
    (secret) => limiter.admit({ ...attempt, account: secret }),
    (secret) => limiter.admit({ ...attempt, address: secret }),
    (secret) => limiter.admitTo(secret, attempt),
    (secret) => limiter.budget(secret),
    (secret) => limiter.budget('login').charge({ email: secret }),
    (secret) => limiter.budget('login').charge({ other: 'x' }, secret),
    (secret) => verifier.verify(incoming, secret),
    (secret) => verifier.attest([secret], 'POST', '/'),
    (secret) => new Backend({ ...backend, attest: [secret] }),
    (secret) => new Backend({ ...backend, keys: secret }),
    (secret) => new Signer({ keys }).proof(admission, 'POST', secret),
    (secret) => signExactly(keys, { address: secret }),
  ]) {
    for (const secret of [[KEY, KEY], { SecretString: KEY }, Buffer.from(KEY)]) {
      await assert.rejects(
        async () => call(secret),
        (error) => !/5a5a|53,97/.test(inspect(error)),
        String(call),
      );
    }
  }
});

test("a policy's text in place of its path is never quoted", () => {
  const url = 'redis://:hunter2@127.0.0.1';
  for (const policy of [`[store]\nurl = "${url}"`, `store = { url = "${url}" }`, new URL(url)]) {
    for (const start of [() => new Limiter(policy), () => harmony({ policy, backend })]) {
      assert.throws(
        start,
        (error) => error.name === 'ConfigError' && !/hunter/.test(inspect(error)),
      );
    }
  }
});

test('an unknown or mistyped option stops the start', () => {
  const hooks = (more) => harmony({ policy, backend, ...more });
  for (const [start, message] of [
    [() => hooks({ acount() {} }), /unknown option `acount`/],
    [() => hooks({ account: 'id' }), /`account` must be of type function/],
    [() => hooks({ backend: { ...backend, timeout: 5 } }), /unknown option `timeout`/],
    [() => hooks({ defaultLanguage: 'de' }), /not a language/],
    [() => hooks({ policy: limiter, defaultLanguage: 'fr' }), /language of its own/],
    [() => harmony(), /must be an object/],
    [() => new Backend({ ...backend, timeoutMs: '5' }), /`timeoutMs` must be of type number/],
    [() => new Limiter(policy, { lang: 'fr' }), /unknown option `lang`/],
    [() => new Signer({ key: keys }), /unknown option `key`/],
    [() => new Verifier(limiter, { keys, strict: true }), /unknown option `strict`/],
  ]) {
    assert.throws(start, { name: 'ConfigError', message });
  }
});
