// The hooks' options and corners, on events made here. e2e/ runs them inside SvelteKit.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HEADER, Keys, Limiter } from 'harmony-visitor';
import { harmony } from 'harmony-visitor/sveltekit';
import { KEY, recorder } from './support/servers.js';

const keys = Keys.parse(KEY);
const ok = () => new Response();

function hooksFor(rule, { url = 'http://api', ...options } = {}) {
  const login = { limit: 1, per: '15m', routes: ['POST /login'], ...rule };
  const policy = new Limiter({ budgets: { login, emails: { limit: 1, per: '1h' } } });
  return harmony({ policy, backend: { url, attest: ['POST /auth/login'], keys }, ...options });
}

function eventFor(path, { id = path, headers, ...more } = {}) {
  const url = new URL(path, 'http://bff');
  const request = new Request(url, { method: 'POST', headers });
  const getClientAddress = () => '203.0.113.7';
  return { url, request, route: { id }, params: {}, locals: {}, getClientAddress, ...more };
}

for (const [id, params, route] of [
  ['/[[lang=locale]]/(auth)/login', { lang: 'fr' }, '/login'],
  ['/[[lang]]/docs/[[version]]', { lang: 'fr', version: '2' }, '/docs/{version}'],
  ['/files/[...path]/edit', { path: 'a/b' }, '/files/a/b/edit'],
  ['/files/[...path]/edit', { path: '' }, '/files/edit'],
  ['/users/[id]/ban', { id: 'a/b' }, '/users/{id}/ban'],
  ['/[x+2e]well-known/v[n=integer]', { n: '1' }, '/.well-known/v1'],
  ['/(home)', {}, '/'],
]) {
  test(`the route ${id} pays for ${route}`, async () => {
    const { handle } = hooksFor({ routes: [`POST ${route}`] });
    const response = await handle({ event: eventFor('/rerouted', { id, params }), resolve: ok });
    assert.equal(response.headers.get('ratelimit-remaining'), '0');
  });
}

test('the application supplies the account', async () => {
  const account = async ({ locals }) => locals.user;
  const { handle } = hooksFor({ account_multiplier: 3 }, { account });
  const limitOf = async (user) => {
    const response = await handle({ event: eventFor('/login', { locals: { user } }), resolve: ok });
    return response.headers.get('ratelimit-limit');
  };
  assert.deepEqual([await limitOf('ada'), await limitOf(undefined)], ['3', '1']);
});

test("the language is the page's, then the browser's, and is never echoed", async () => {
  const { handle } = hooksFor();
  await handle({ event: eventFor('/login'), resolve: ok });
  for (const [lang, asked, expected] of [
    ['fr', 'en', 'fr'],
    ['en', 'fr', 'en'],
    ['"><script>', 'fr-CA', 'fr'],
    [undefined, 'de', 'en'],
  ]) {
    const headers = { accept: 'text/html', 'accept-language': asked };
    const event = eventFor('/login', { headers, params: { lang } });
    const page = await (await handle({ event, resolve: ok })).text();
    assert.ok(page.includes(`<html lang="${expected}">`) && !page.includes('script'), page);
  }
});

test('the response to a refusal can be replaced', async () => {
  const onRefusal = ({ refusal, response }) => new Response(refusal.budget, response);
  const { handle } = hooksFor({}, { onRefusal });
  await handle({ event: eventFor('/login'), resolve: ok });
  const response = await handle({ event: eventFor('/login'), resolve: ok });
  assert.deepEqual([response.status, await response.text()], [429, 'login']);
});

test('a proof goes only to the backend, and only for an admitted request', async (t) => {
  const [backend, other] = [await recorder(t), await recorder(t)];
  const { handle, handleFetch } = hooksFor({}, { url: backend.url });
  async function callFrom(path, origin) {
    const event = eventFor(path);
    const init = { method: 'POST', headers: { [HEADER]: 'copied' } };
    const request = new Request(`${origin}/auth/login`, init);
    await handle({ event, resolve: ok });
    await handleFetch({ event, request, fetch });
    await handleFetch({ event, request: new Request(`${other.url}/auth/login`, init), fetch });
  }
  await callFrom('/unlimited', backend.url);
  await callFrom('/login', backend.url);
  await callFrom('/login', backend.url);

  const signed = ({ seen }) => seen.map(({ headers }) => headers[HEADER]?.slice(0, 2));
  assert.deepEqual(signed(backend), [undefined, 'v1', undefined]);
  assert.deepEqual(signed(other), [undefined, undefined, undefined]);
});

test('subrequests made at once share one refusal', async () => {
  const { handle } = hooksFor();
  await handle({ event: eventFor('/login'), resolve: ok });
  const parent = eventFor('/unlimited');
  await handle({ event: parent, resolve: ok });
  const child = { isSubRequest: true, getClientAddress: parent.getClientAddress };
  const ask = async () => (await handle({ event: eventFor('/login', child), resolve: ok })).status;
  assert.deepEqual(await Promise.all([ask(), ask()]), [429, 429]);
});

test("limit() counts every call, the route's own charge as the first", async () => {
  const { handle, limit } = hooksFor({ limit: 2 });
  const event = eventFor('/login');
  await assert.rejects(limit(event, 'login'), /needs harmony's `handle`/);
  await handle({ event, resolve: ok });
  const status = async (...charge) => (await limit(event, ...charge))?.status;
  assert.deepEqual(
    [await status('login'), await status('login'), await status('login')],
    [undefined, undefined, 429],
  );
  const ada = { email: 'ada@example.org' };
  assert.deepEqual([await status('emails', ada), await status('emails', ada)], [undefined, 429]);
  await assert.rejects(limit(event, 'logn'), /no budget is named/);
});

test('a key under a public name stops the start', (t) => {
  process.env.PUBLIC_HARMONY_BFF_VISITOR_KEY = KEY;
  t.after(() => delete process.env.PUBLIC_HARMONY_BFF_VISITOR_KEY);
  assert.throws(() => hooksFor(), /would be sent to browsers/);
});
