import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { appendFile, readFile, writeFile } from 'node:fs/promises';
import { request } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { parse } from 'devalue';
import { HEADER, Keys } from 'harmony-visitor';
import { signExactly } from 'harmony-visitor/testing';
import { call, KEY, proxy } from '../support/servers.js';
import { build, install, startBackend, startBuilt, startDev } from './application.js';
import { launch, screenshot } from './browser.js';

const MAJORS = {
  3: {},
  2: { '@sveltejs/kit': '2.70.4', '@sveltejs/adapter-node': '5.5.8' },
};
const FRENCH = 'Trop de tentatives. Réessayez dans 15 minutes.';

// The backend also counts per email, which is not what these tests are about.
const email = () => `${randomUUID()}@example.org`;

/** Posts a form as `use:enhance` does. */
async function submit(url, path, who = email()) {
  const headers = {
    origin: url,
    accept: 'application/json',
    'content-type': 'application/x-www-form-urlencoded',
    'x-sveltekit-action': 'true',
  };
  const response = await call(url, path, { headers, body: `email=${who}&password=x` });
  const result = JSON.parse(response.body);
  return { ...response, result, data: result.data && parse(result.data) };
}

function post(url, path, headers) {
  const body = JSON.stringify({ email: email() });
  return call(url, path, { headers: { 'content-type': 'application/json', ...headers }, body });
}

async function times(count, attempt) {
  const results = [];
  for (let index = 0; index < count; index++) results.push(await attempt(index));
  return results;
}

async function assertCharged(backend, visitor, count) {
  await backend.until(new RegExp(`(failed login by ${visitor}[^]*?){${count}}`));
  assert.equal(backend.output.split(`failed login by ${visitor}`).length - 1, count);
}
const attested = (address) => `Attested { address: ${address} }`;

for (const major of [3, 2]) {
  test(`SvelteKit ${major}`, { timeout: 280_000 }, async (t) => {
    const cwd = await install(t, MAJORS[major]);
    const kit = JSON.parse(await readFile(join(cwd, 'node_modules/@sveltejs/kit/package.json')));
    assert.equal(parseInt(kit.version, 10), major);
    // A build must not need production's settings, so this one gets some that would not do.
    await build(cwd, { HARMONY_BFF_VISITOR_KEY: 'unset', BACKEND_URL: 'unset' });

    const backend = await startBackend(t);
    const bff = await startBuilt(t, cwd, backend);
    const visitor = (address) => proxy(t, bff.url, address);
    const browser = await launch(t);

    await t.test('A is exhausted, B is served, and the backend sees both attested', async () => {
      const [a, b] = [await visitor('203.0.113.7'), await visitor('2001:db8::b')];
      for (const { result } of await times(8, () => submit(a, '/login'))) {
        assert.equal(result.status, 401);
      }
      const ninth = await submit(a, '/login');
      assert.deepEqual([ninth.status, ninth.result.type], [429, 'failure']);
      assert.equal(ninth.data.message, 'Too many attempts. Try again in 15 minutes.');

      const served = await submit(b, '/login');
      assert.equal(served.result.status, 401);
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
      assert.equal((await submit(await visitor('203.0.113.8'), '/login')).result.status, 401);
    });

    await t.test('no other spelling reaches the action', async () => {
      const url = await visitor('203.0.113.9');
      const spellings = [
        '/fr/login',
        '/anything/login',
        '/%6cogin',
        '/fr/%6Cogin',
        '/x/../login',
        '/fr/connexion',
        '/login?x=/y',
        '/en/login',
      ];
      for (const path of spellings)
        assert.equal((await submit(url, path)).result.status, 401, path);
      for (const path of [...spellings, '/login?/other', '/login?/remote=x']) {
        assert.equal((await submit(url, path)).data.code, 'rate_limited', path);
      }
      const spoofed = await post(url, '/login', { 'x-forwarded-for': '198.51.100.77' });
      assert.equal(spoofed.status, 429);
      assert.equal((await call(url, '/login', { method: 'GET' })).status, 200);
    });

    await t.test('a named action has a budget of its own, however it is spelt', async () => {
      const url = await visitor('203.0.113.10');
      const spellings = ['/mfa?/verify', '/fr/mfa?x=1&%2Fverif%79&/resend'];
      for (const path of spellings) assert.equal((await submit(url, path)).data.ran, 'verify');
      for (const path of spellings) assert.equal((await submit(url, path)).status, 429);
      assert.equal((await submit(url, '/mfa?/resend')).data.ran, 'resend');
    });

    await t.test("a page's data costs what the page does", async () => {
      const url = await visitor('203.0.113.17');
      const paths = ['/mfa', '/fr/mfa/__data.json', '/mfa/__data.json'];
      const statuses = await times(
        3,
        async (n) => (await call(url, paths[n], { method: 'GET' })).status,
      );
      assert.deepEqual(statuses, [200, 200, 429]);
    });

    await t.test('a subrequest is signed, pays once, and is no way round a budget', async () => {
      const url = await visitor('203.0.113.11');
      for (const path of ['/book', '/book', '/api/relay']) {
        assert.equal((await post(url, path)).status, 401);
      }
      await assertCharged(backend, attested('203.0.113.11'), 3);
      assert.equal((await post(url, '/api/relay')).status, 429);
    });

    await t.test('an API call is refused before its body has arrived', async () => {
      const url = await visitor('203.0.113.12');
      await times(3, () => post(url, '/api/contact-requests'));
      const { status, headers, body } = await post(url, '/api/contact-requests');
      assert.deepEqual([status, headers['cache-control']], [429, 'no-store']);
      assert.equal(JSON.parse(body).code, 'rate_limited');
      assert.equal(Number(headers['retry-after']), JSON.parse(body).retry_after);

      const unfinished = request(`${url}/api/contact-requests`, {
        method: 'POST',
        headers: { 'content-type': 'application/json', 'content-length': 1000 },
      });
      unfinished.write('{');
      const [response] = await once(unfinished, 'response');
      unfinished.destroy();
      assert.equal(response.statusCode, 429);
    });

    await t.test('without an address the answer is 503, but built pages are served', async () => {
      for (const headers of [{}, { 'x-forwarded-for': 'unknown' }]) {
        const { status, body } = await post(bff.url, '/api/contact-requests', headers);
        assert.deepEqual([status, JSON.parse(body).code], [503, 'address_unknown']);
      }
      await bff.until(/check ADDRESS_HEADER/);
      assert.match((await call(bff.url, '/about', { method: 'GET' })).body, /Built ahead/);
    });

    await t.test('an incoming proof never reaches the application', async () => {
      const headers = { [HEADER]: 'v1 mine', 'x-kept': 'yes' };
      const url = await visitor('203.0.113.13');
      const names = JSON.parse((await call(url, '/api/relay', { method: 'GET', headers })).body);
      assert.deepEqual([names.includes('x-kept'), names.includes(HEADER)], [true, false]);
    });

    for (const javaScriptEnabled of [true, false]) {
      const mode = javaScriptEnabled ? 'with' : 'without';
      await t.test(`Chromium ${mode} JavaScript is told in French at the ninth try`, async () => {
        const url = await visitor(javaScriptEnabled ? '203.0.113.14' : '203.0.113.15');
        const viewport = { width: 720, height: 480 };
        const page = await browser.newPage({ javaScriptEnabled, viewport, locale: 'en-GB' });
        await page.goto(`${url}/fr/login`);
        // SvelteKit adds this element once the page has come alive.
        if (javaScriptEnabled)
          await page.locator('#svelte-announcer').waitFor({ state: 'attached' });

        const responses = await times(9, async (index) => {
          await page.fill('[name=email]', `${mode}-${index}@example.org`);
          await page.fill('[name=password]', 'wrong');
          const answered = page.waitForResponse((answer) => answer.request().method() === 'POST');
          await page.click('button');
          await (await answered).finished();
          await page.getByText(index < 8 ? 'mot de passe incorrect' : 'Trop de').waitFor();
          return answered;
        });
        assert.equal(responses[8].status(), 429);
        assert.equal(responses[8].request().isNavigationRequest(), !javaScriptEnabled);
        assert.equal(await page.getByRole('alert').textContent(), FRENCH);
        await screenshot(page, `sveltekit-${major}-${mode}-javascript`);
      });
    }

    await t.test('a stranger cannot lock out a browser that has logged in', async () => {
      async function browserAt(address) {
        // Not the backend's host name, to which SvelteKit itself would pass every cookie.
        const url = (await visitor(address)).replace('127.0.0.1', 'localhost');
        const page = await browser.newPage({ locale: 'en-GB' });
        return async (password) => {
          await page.goto(`${url}/login`);
          await page.locator('#svelte-announcer').waitFor({ state: 'attached' });
          await page.fill('[name=email]', 'ada@example.org');
          await page.fill('[name=password]', password);
          await page.click('button');
          return page.getByRole('alert').textContent();
        };
      }
      const [ada, newcomer] = [await browserAt('203.0.113.18'), await browserAt('203.0.113.19')];
      assert.equal(await ada('correct horse'), 'Welcome.');

      const stranger = await visitor('198.51.100.20');
      const guesses = await times(8, () => submit(stranger, '/login', 'ada@example.org'));
      assert.equal(guesses.at(-1).result.status, 429);
      assert.match(await newcomer('correct horse'), /^Too many attempts/);
      assert.equal(await ada('correct horse'), 'Welcome.');
      assert.doesNotMatch(bff.output + backend.output, /v1\.[0-9a-f]+\./);

      // Her two logins have cost her address nothing at the BFF.
      const next = await submit(await visitor('203.0.113.18'), '/login');
      assert.equal(next.headers['ratelimit-remaining'], '7');
    });

    await t.test('a remote function is limited by name, whatever route is claimed', async () => {
      const url = await visitor('203.0.113.16');
      const page = await browser.newPage({ locale: 'fr-CA' });
      await page.route('**/_app/remote/**', (route) =>
        route.continue({
          headers: { ...route.request().headers(), 'x-sveltekit-pathname': '/login' },
        }),
      );
      await page.goto(`${url}/tools`);
      await page.locator('#svelte-announcer').waitFor({ state: 'attached' });
      const results = await times(3, async (index) => {
        await page.click('button');
        return page.locator('li').nth(index).textContent();
      });
      assert.deepEqual(results, [
        '401',
        '401',
        '429 Trop de tentatives. Réessayez dans 5 minutes.',
      ]);
      await assertCharged(backend, attested('203.0.113.16'), 2);
      assert.equal((await submit(url, '/login')).headers['ratelimit-remaining'], '7');
    });

    await t.test('under vite dev and a base path, counters survive a hot reload', async (t) => {
      const backend = await startBackend(t);
      const dev = await startDev(t, cwd, backend, '/app');
      await times(7, () => submit(dev.url, '/app/login'));

      await appendFile(join(cwd, 'src/hooks.server.js'), "console.log('hooks ran again');\n");
      // Vite runs the module again at the first request after it has noticed the edit.
      while (!dev.output.includes('hooks ran again')) {
        await call(dev.url, '/app/about', { method: 'GET' });
      }
      assert.equal((await submit(dev.url, '/app/login')).result.status, 401);
      const ninth = await submit(dev.url, '/app/login');
      assert.deepEqual([ninth.status, ninth.data.code], [429, 'rate_limited']);
      await assertCharged(backend, attested('127.0.0.1'), 8);
    });

    await t.test('a page that imports the package does not build', async () => {
      const page = "<script>import { Keys } from 'harmony-visitor';</script>{Keys.fromEnv().ids}";
      await writeFile(join(cwd, 'src/routes/tools/+page.svelte'), page);
      await assert.rejects(build(cwd), /not exported.*harmony-visitor/s);
    });
  });
}
