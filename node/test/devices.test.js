// Known devices, at a Node backend and through both kinds of BFF.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inspect } from 'node:util';
import { Backend, DeviceCookie, Keys, Limiter, LoginBudget, Verifier } from 'harmony-visitor';
import { harmony } from 'harmony-visitor/sveltekit';
import { eventFor } from './support/events.js';
import { call, KEY, recorder, serve } from './support/servers.js';

const keys = Keys.parse(KEY);
const attest = ['POST /auth/login'];
const ADA = 'ada@example.org';
const emails = { limit: 2, per: '15m', count: 'failures' };
const bffPolicy = { budgets: { login: { limit: 99, per: '15m', routes: ['POST /login'] } } };
const loginBudget = () =>
  new LoginBudget(new Limiter({ budgets: { emails } }).budget('emails'), { keys });

function cookieOf(device) {
  const headers = new Headers();
  device.addTo(headers);
  return headers.get('set-cookie').split(';')[0];
}

/** The password is in a header, and is "right". */
async function startBackend(t) {
  const login = { limit: 4, per: '15m', routes: attest, count: 'failures' };
  const limiter = new Limiter({ budgets: { login, emails } });
  const verifier = new Verifier(limiter, { keys });
  const logins = new LoginBudget(limiter.budget('emails'), { keys });
  return recorder(t, async (request, response) => {
    try {
      const { admission } = await verifier.verify(request);
      const attempt = await logins.charge(ADA, request, admission);
      if (request.headers.password !== 'right') return response.writeHead(401).end();
      response.setHeader('set-cookie', 'backend=own');
      (await attempt.succeeded()).addTo(response);
      response.end();
    } catch (refusal) {
      refusal.send(response);
    }
  });
}

/** Each gives a function from a browser's headers to a status and the cookies that are set. */
const BFFS = {
  async 'backend.fetch'(t, url) {
    const [limiter, backend] = [new Limiter(bffPolicy), new Backend({ url, attest, keys })];
    const bff = await serve(t, async (request, response) => {
      const init = { method: 'POST', headers: { password: request.headers.password } };
      const answer = await backend.fetch('/auth/login', await limiter.admitRequest(request), init);
      DeviceCookie.inResponse(answer).addTo(response);
      response.writeHead(answer.status).end();
    });
    return async (headers) => {
      const answer = await call(bff, '/login', { headers });
      return [answer.status, answer.headers['set-cookie'] ?? []];
    };
  },
  async 'the hooks'(_, url) {
    const { handle, handleFetch } = harmony({
      policy: new Limiter(bffPolicy),
      backend: { url, attest, keys },
    });
    return async (headers) => {
      const resolve = async (event) => {
        const init = { method: 'POST', headers: { password: headers.password } };
        const request = new Request(`${url}/auth/login`, init);
        const { status } = await handleFetch({ event, request, fetch });
        return status === 200
          ? Response.redirect('http://bff/', 303)
          : new Response('', { status });
      };
      const answer = await handle({ event: eventFor('/login', { headers }), resolve });
      return [answer.status === 303 ? 200 : answer.status, answer.headers.getSetCookie()];
    };
  },
};

for (const [name, startBff] of Object.entries(BFFS)) {
  test(`through ${name}, a stranger cannot lock a known device out`, async (t) => {
    const backend = await startBackend(t);
    const logIn = await startBff(t, backend.url);
    const [, [line, ...others]] = await logIn({ password: 'right' });
    assert.match(line, /^__Host-harmony-device=v1\..*; Path=\/; Secure; HttpOnly; SameSite=Lax$/);
    assert.deepEqual(others, []);

    for (const status of [401, 401, 429])
      assert.deepEqual(await logIn({ password: 'guess' }), [status, []]);
    const [device] = line.split(';');
    for (let again = 0; again < 5; again++) {
      assert.equal(
        (await logIn({ password: 'right', cookie: `session=secret; ${device}` }))[0],
        200,
      );
    }
    assert.equal(backend.seen.at(-1).headers.cookie, device);
  });
}

test('the cookie neither goes to nor comes from another host', async (t) => {
  const cookie = cookieOf(loginBudget().remember(ADA, { headers: {} }));
  const other = await recorder(t, (_, response) => response.setHeader('set-cookie', cookie).end());
  const { handle, handleFetch } = harmony({
    policy: new Limiter(bffPolicy),
    backend: { url: 'http://api', attest, keys },
  });
  const resolve = async (event) => {
    await handleFetch({ event, request: new Request(other.url), fetch });
    return new Response();
  };
  const response = await handle({ event: eventFor('/login', { headers: { cookie } }), resolve });
  assert.deepEqual(
    [other.seen[0].headers.cookie, response.headers.getSetCookie()],
    [undefined, []],
  );
});

test('whoever has a bad token is a stranger', async () => {
  const logins = loginBudget();
  const ada = { email: ADA, securityStamp: 'May' };
  const tokenFor = (login) => cookieOf(logins.remember(login, { headers: {} }));
  const good = tokenFor(ada);
  for (let guess = 0; guess < 2; guess++) await logins.charge(ada, { headers: {} });
  for (const cookie of [
    good.slice(0, -1),
    good.replace(/.$/, (last) => (last === '0' ? '1' : '0')),
    good + 'a'.repeat(100_000),
    tokenFor({ ...ada, securityStamp: 'April' }),
    tokenFor({ ...ada, email: 'bob@example.org' }),
    tokenFor({ ...ada, email: '\u00e1da@example.org' }),
  ]) {
    await assert.rejects(logins.charge(ada, { headers: { cookie } }), { status: 429 });
  }
  assert.ok(await logins.charge(ada, { headers: new Headers({ cookie: good }) }));
});

test('no object shows a token', async () => {
  const logins = loginBudget();
  const cookie = cookieOf(logins.remember(ADA, { headers: {} }));
  const admission = await new Limiter(bffPolicy).admitTo('login', {
    address: '203.0.113.7',
    cookie,
  });
  const attempt = await logins.charge(ADA, { headers: { cookie } }, admission);
  const all = [logins, admission, attempt, await attempt.succeeded()];
  const shown =
    inspect(all, { depth: null, showHidden: true, getters: true }) + JSON.stringify(all);
  assert.doesNotMatch(shown, /v1\./);
});

test("a peek shows an email's known devices once they have spent something", async () => {
  const limiter = new Limiter({ budgets: { emails } });
  const logins = new LoginBudget(limiter.budget('emails'), { keys });
  const peek = async () => (await limiter.peek({ email: ADA })).emails;
  assert.equal('knownDevices' in (await peek()), false);
  await logins.charge(ADA, {
    headers: { cookie: cookieOf(logins.remember(ADA, { headers: {} })) },
  });
  const { remaining, knownDevices } = await peek();
  assert.deepEqual([remaining, knownDevices.remaining], [2, 1]);
});
