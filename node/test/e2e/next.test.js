// The Next.js example, from the packed tarballs, in a folder of its own and with no Rust.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { appendFile, cp, mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { pack } from '../support/pack.js';
import { call, freePort, KEY, proxy, start } from '../support/servers.js';
import { startBackend } from './application.js';
import { launch } from './browser.js';
import { assertCharged, attested, email, post, recipe, times } from './recipe.js';

const run = promisify(execFile);
const NEXT = 'node_modules/next/dist/bin/next';

async function install(cwd) {
  const filter = (path) => !/\/(node_modules|\.next|package-lock\.json)$/.test(path);
  await cp(new URL('../../../examples/nextjs', import.meta.url), cwd, { recursive: true, filter });
  const PATH = join(cwd, '.bin');
  await mkdir(PATH);
  for (const name of ['node', 'npm', 'sh']) {
    await symlink((await run('sh', ['-c', `command -v ${name}`])).stdout.trim(), join(PATH, name));
  }
  const settings = { PATH, NEXT_TELEMETRY_DISABLED: '1', npm_config_update_notifier: 'false' };
  const npm = (args, env) =>
    run('npm', args, { cwd, env: { ...process.env, ...settings, ...env } });

  const tarballs = await pack(cwd);
  await npm(['pkg', 'set', `dependencies.harmony-visitor=file:${tarballs[0]}`]);
  await npm(['install', '--prefer-offline', '--no-audit', ...tarballs]);
  // A build must not need production's settings, so this one gets some that would not do.
  await npm(['run', 'build'], { HARMONY_BFF_VISITOR_KEY: 'unset', BACKEND_URL: 'unset' });
  return settings;
}

/** Posts the form to its server action, as a browser without JavaScript does. */
async function submit(url) {
  const page = await (await fetch(`${url}/en/login`)).text();
  const body = new FormData();
  for (const [input] of page.matchAll(/<input [^>]*type="hidden"[^>]*>/g)) {
    const attribute = (name) => input.match(new RegExp(` ${name}="(.*?)"`))?.[1] ?? '';
    body.append(attribute('name'), attribute('value').replaceAll('&quot;', '"'));
  }
  body.append('email', email());
  body.append('password', 'wrong');
  const answer = await fetch(`${url}/en/login`, { method: 'POST', headers: { origin: url }, body });
  return (await answer.text()).match(/<p role="alert">(.*?)</)[1];
}

test('Next.js', { timeout: 560_000 }, async (t) => {
  const cwd = await mkdtemp(join(tmpdir(), 'harmony-'));
  t.after(() => rm(cwd, { recursive: true, force: true, maxRetries: 5 }));
  const settings = await install(cwd);

  async function startNext(t, command, backend) {
    const port = await freePort();
    const env = { ...settings, BACKEND_URL: backend.url, HARMONY_BFF_VISITOR_KEY: KEY };
    const args = [NEXT, command, '--hostname', '127.0.0.1', '--port', port];
    // `next dev` has a child, which it ends only if it is asked to stop.
    const signal = command === 'dev' ? 'SIGTERM' : 'SIGKILL';
    const server = start(t, process.execPath, args, { cwd, env, signal });
    await server.until(/Ready in/);
    return Object.assign(server, { url: `http://127.0.0.1:${port}` });
  }
  const backend = await startBackend(t);
  const bff = await startNext(t, 'start', backend);
  const visitor = (address) => proxy(t, bff.url, address);

  await recipe(t, {
    name: 'next',
    backend,
    bff,
    browser: await launch(t),
    alive: 'next-route-announcer',
    // A server action cannot choose its status.
    refusedWith: () => 200,
    // React empties the form when the action has ended.
    async settle(page) {
      while (await page.inputValue('[name=password]'));
    },
    async attempt(url, who) {
      const { status, headers, body } = await post(url, '/api/login', {}, who);
      return { status, headers, message: body && JSON.parse(body).message };
    },
  });

  await t.test('a route handler and a server action share one budget', async () => {
    const url = await visitor('203.0.113.30');
    await times(4, async () => {
      assert.equal((await post(url, '/api/login')).status, 401);
      assert.equal(await submit(url), 'Wrong email or password.');
    });
    await assertRefusedUnread(url);
    await assertCharged(backend, attested('203.0.113.30'), 8);
  });

  await t.test('an address that the visitor wrote is never signed', async () => {
    const written = { 'x-forwarded-for': '198.51.100.77', 'x-real-ip': '198.51.100.77' };
    await post(await visitor('203.0.113.32'), '/api/login', written);
    await assertCharged(backend, attested('203.0.113.32'), 1);
    assert.doesNotMatch(backend.output, /198\.51\.100\.77/);
    assert.equal((await post(bff.url, '/api/login', { 'x-forwarded-for': 'unknown' })).status, 503);
  });

  await t.test('under next dev, counters survive a hot reload', async (t) => {
    const dev = await startNext(t, 'dev', await startBackend(t));
    await times(8, () => post(dev.url, '/api/login'));
    await appendFile(join(cwd, 'lib/harmony.js'), "console.log('it ran again');\n");
    while (!dev.output.includes('it ran again'))
      await call(dev.url, '/api/login', { method: 'GET' });
    await assertRefusedUnread(dev.url);
  });
});

/** Only the BFF can refuse a request whose body has not arrived. */
async function assertRefusedUnread(url) {
  const headers = { 'content-type': 'application/json', 'content-length': 1000 };
  const unfinished = request(`${url}/api/login`, { method: 'POST', headers });
  unfinished.write('{');
  const [response] = await once(unfinished, 'response', { signal: AbortSignal.timeout(30_000) });
  unfinished.destroy();
  assert.deepEqual([response.statusCode, response.headers['cache-control']], [429, 'no-store']);
}
