// What every example BFF must do in front of the Rust backend, whatever its framework.

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { HEADER, Keys } from 'harmony-visitor';
import { signExactly } from 'harmony-visitor/testing';
import { call, KEY, proxy } from '../support/servers.js';
import { screenshot } from './browser.js';

const FRENCH = 'Trop de tentatives. Réessayez dans 15 minutes.';

/**
 * `attempt(url, email)` tries a wrong password without a browser. `alive` selects an element that
 * shows once a page's JavaScript has started, and `settle(page)` waits until its form is ready again.
 */
export async function recipe(t, application) {
  const { name, backend, bff, browser, alive, attempt, refusedWith, settle } = application;
  const visitor = (address) => proxy(t, bff.url, address);

  await t.test('A is exhausted, B is served, and the backend sees both attested', async () => {
    const [a, b] = [await visitor('203.0.113.7'), await visitor('2001:db8::b')];
    for (const { status } of await times(8, () => attempt(a))) assert.equal(status, 401);
    const ninth = await attempt(a);
    assert.equal(ninth.status, 429);
    assert.equal(ninth.message, 'Too many attempts. Try again in 15 minutes.');

    const served = await attempt(b);
    assert.equal(served.status, 401);
    assert.equal(served.headers['ratelimit-remaining'], '7');
    await assertCharged(backend, attested('2001:db8::b'), 1);
    await assertCharged(backend, attested('203.0.113.7'), 8);
  });

  await t.test('a forged direct call is limited, and locks no visitor out', async () => {
    const forge = (index) =>
      signExactly(Keys.parse(KEY), {
        address: '198.51.100.0',
        method: 'POST',
        route: '/auth/login',
        issuedMs: Date.now(),
        nonce: String(index).repeat(24),
      }).replace('198.51.100.0', `198.51.100.${index + 1}`);
    const calls = await times(9, (n) => post(backend.url, '/auth/login', { [HEADER]: forge(n) }));
    assert.deepEqual(
      calls.map(({ status }) => status),
      [...Array(8).fill(401), 429],
    );
    await assertCharged(backend, 'Direct { address: 127.0.0.1, reason: BadSignature', 8);
    assert.equal((await attempt(await visitor('203.0.113.8'))).status, 401);
  });

  for (const javaScriptEnabled of [true, false]) {
    const mode = javaScriptEnabled ? 'with' : 'without';
    await t.test(`Chromium ${mode} JavaScript is told in French at the ninth try`, async () => {
      const address = javaScriptEnabled ? '203.0.113.14' : '203.0.113.15';
      const viewport = { width: 720, height: 480 };
      const page = await browser.newPage({ javaScriptEnabled, viewport, locale: 'en-GB' });
      await page.goto(`${await visitor(address)}/fr/login`);
      if (javaScriptEnabled) await page.locator(alive).waitFor({ state: 'attached' });

      const responses = await times(9, async (index) => {
        await page.fill('[name=email]', `${mode}-${index}@example.org`);
        await page.fill('[name=password]', 'wrong');
        const answered = page.waitForResponse((answer) => answer.request().method() === 'POST');
        await page.click('button');
        const response = await answered;
        await (settle ? settle(page) : response.finished());
        await page.getByText(index < 8 ? 'mot de passe incorrect' : 'Trop de').waitFor();
        return response;
      });
      assert.equal(responses[8].status(), refusedWith(javaScriptEnabled));
      assert.equal(responses[8].request().isNavigationRequest(), !javaScriptEnabled);
      assert.equal(await page.locator('p[role=alert]').textContent(), FRENCH);
      await assertCharged(backend, attested(address), 8);
      await screenshot(page, `${name}-${mode}-javascript`);
    });
  }

  await t.test('a stranger cannot lock out a browser that has logged in', async () => {
    async function browserAt(address) {
      // Not the backend's host name, to which SvelteKit itself would pass every cookie.
      const url = (await visitor(address)).replace('127.0.0.1', 'localhost');
      const page = await browser.newPage({ locale: 'en-GB' });
      return async (password) => {
        await page.goto(`${url}/en/login`);
        await page.locator(alive).waitFor({ state: 'attached' });
        await page.fill('[name=email]', 'ada@example.org');
        await page.fill('[name=password]', password);
        await page.click('button');
        return page.locator('p[role=alert]').textContent();
      };
    }
    const [ada, newcomer] = [await browserAt('203.0.113.18'), await browserAt('203.0.113.19')];
    assert.equal(await ada('correct horse'), 'Welcome.');

    const stranger = await visitor('198.51.100.20');
    const guesses = await times(8, () => attempt(stranger, 'ada@example.org'));
    assert.equal(guesses.at(-1).status, 429);
    assert.match(await newcomer('correct horse'), /^Too many attempts/);
    assert.equal(await ada('correct horse'), 'Welcome.');
    assert.doesNotMatch(bff.output + backend.output, /v1\.[0-9a-f]+\./);

    // Her two logins have cost her address nothing at the BFF.
    const next = await attempt(await visitor('203.0.113.18'));
    assert.equal(next.headers['ratelimit-remaining'], '7');
  });
}

// The backend also counts per email, which is not what these tests are about.
export const email = () => `${randomUUID()}@example.org`;

export function post(url, path, headers, who = email()) {
  const body = JSON.stringify({ email: who });
  return call(url, path, { headers: { 'content-type': 'application/json', ...headers }, body });
}

export async function times(count, attempt) {
  const results = [];
  for (let index = 0; index < count; index++) results.push(await attempt(index));
  return results;
}

export async function assertCharged(backend, visitor, count) {
  await backend.until(new RegExp(`(failed login by ${visitor}[^]*?){${count}}`));
  assert.equal(backend.output.split(`failed login by ${visitor}`).length - 1, count);
}
export const attested = (address) => `Attested { address: ${address} }`;
