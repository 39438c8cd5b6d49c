import assert from 'node:assert/strict';
import { once } from 'node:events';
import { appendFile, readFile, writeFile } from 'node:fs/promises';
import { request } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { parse } from 'devalue';
import { HEADER } from 'harmony-visitor';
import { call, proxy } from '../support/servers.js';
import { build, install, startBackend, startBuilt, startDev } from './application.js';
import { launch } from './browser.js';
import { assertCharged, attested, email, post, recipe, times } from './recipe.js';

const MAJORS = {
  3: {},
  // The last whose client reads a remote function's error only inside a 200.
  2: { '@sveltejs/kit': '2.65.0', '@sveltejs/adapter-node': '5.5.8' },
};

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

    // What this SvelteKit's own `fail` is sent with.
    const enhanced = (status) => (major === 2 ? 200 : status);
    await recipe(t, {
      name: `sveltekit-${major}`,
      backend,
      bff,
      browser,
      // SvelteKit adds this element once the page has come alive.
      alive: '#svelte-announcer',
      refusedWith: (javaScriptEnabled) => (javaScriptEnabled ? enhanced(429) : 429),
      async attempt(url, who) {
        const { status, headers, result, data } = await submit(url, '/login', who);
        assert.deepEqual([status, result.type], [enhanced(result.status), 'failure']);
        return { status: result.status, headers, message: data.message };
      },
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
      for (const path of spellings) assert.equal((await submit(url, path)).result.status, 429);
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

    await t.test(
      'a budget on remote functions covers their forms, and its caller is told',
      async () => {
        const url = await visitor('203.0.113.20');
        const page = await browser.newPage({ locale: 'en-GB' });
        await page.goto(`${url}/tools`);
        await page.locator('#svelte-announcer').waitFor({ state: 'attached' });
        const action = await page.locator('form').getAttribute('action');
        const headers = {
          origin: url,
          accept: 'text/html',
          'content-type': 'application/x-www-form-urlencoded',
        };
        const statuses = await times(5, async (index) => {
          const path = `${index % 2 ? '/login' : '/tools'}${action}`;
          return (await call(url, path, { headers, body: '' })).status;
        });
        assert.deepEqual(statuses, [200, 200, 200, 200, 429]);

        const answered = page.waitForResponse(/_app\/remote/);
        await page.click('button');
        assert.equal((await answered).status(), enhanced(429));
        assert.match(await page.locator('li').textContent(), /^429 Too many attempts/);
      },
    );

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
      assert.deepEqual([ninth.result.status, ninth.data.code], [429, 'rate_limited']);
      await assertCharged(backend, attested('127.0.0.1'), 8);
    });

    await t.test('a page that imports the package does not build', async () => {
      const page = "<script>import { Keys } from 'harmony-visitor';</script>{Keys.fromEnv().ids}";
      await writeFile(join(cwd, 'src/routes/tools/+page.svelte'), page);
      await assert.rejects(build(cwd), /not exported.*harmony-visitor/s);
    });
  });
}
