// The recipes of docs/frameworks.md, as printed, on the packed tarballs.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { before, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { startBackend } from '../e2e/application.js';
import { pack } from '../support/pack.js';
import { RECIPES, writeFiles } from '../support/recipes.js';
import { call, freePort, KEY, start } from '../support/servers.js';

const run = promisify(execFile);
const here = (path) => fileURLToPath(new URL(path, import.meta.url));
// Under this folder, whose node_modules has the frameworks.
const app = here('build');
const [A, B] = ['203.0.113.7', '198.51.100.9'];

before(async () => {
  rmSync(app, { recursive: true, force: true });
  writeFiles(app, {
    ...RECIPES,
    'package.json': '{ "type": "module" }',
    'backend.toml': readFileSync(here('../../../examples/harmony/backend.toml')),
    'nuxt.config.js': 'export default { telemetry: false, devtools: { enabled: false } };',
    'app/app.vue': '<template>Home</template>',
    'server/routes/inner.js': `export default defineEventHandler((event) =>
      event.fetch('/login', { method: 'POST' }));`,
  });
  await run('npm', ['install', '--prefer-offline', '--no-audit', ...(await pack(app))], {
    cwd: app,
  });
});

async function launch(t, file, backend, cwd = app) {
  const PORT = await freePort();
  const env = { HOST: '127.0.0.1', PORT, BACKEND_URL: backend?.url, HARMONY_BFF_VISITOR_KEY: KEY };
  const server = start(t, process.execPath, [file], { cwd, env });
  const url = `http://127.0.0.1:${PORT}`;
  for (let tries = 0; !(await call(url, '/', { method: 'GET' }).catch(() => false)); tries++) {
    assert.ok(tries < 1200, server.output);
    await sleep(50);
  }
  return Object.assign(server, { url });
}

function login({ url }, address, form, { path = '/login', ...more } = {}) {
  // The first entry is the visitor's own invention.
  const headers = {
    'content-type': 'application/json',
    'x-forwarded-for': `192.0.2.1, ${address}`,
  };
  return call(url, path, { headers: { ...headers, ...more }, body: JSON.stringify(form) });
}

/** A is exhausted and B is served. */
async function assertLimits(bff) {
  for (let n = 0; n < 5; n++) {
    const { status, headers } = await login(bff, A, { email: `${n}@example.org` });
    assert.deepEqual([status, headers['ratelimit-remaining']], [401, `${4 - n}`], bff.output);
  }
  for (const path of ['/login', '/LOGIN/', '/%6cogin?a']) {
    const { status, headers, body } = await login(bff, A, {}, { path, 'accept-language': 'fr' });
    assert.deepEqual([status, headers['retry-after'] > 0], [429, true], path);
    assert.match(JSON.parse(body).message, /Trop de/);
  }
  assert.equal((await login(bff, B, { email: 'bob@example.org' })).status, 401);
}

async function assertRecipe(t, file, cwd) {
  const backend = await startBackend(t);
  const bff = await launch(t, file, backend, cwd);
  await assertLimits(bff);
  await backend.until(/failed login.*198\.51\.100\.9/);
  assert.deepEqual(backend.output.match(/(?<=Attested\D*)\d[\d.]+/g), [...Array(5).fill(A), B]);

  const ada = { email: 'ada@example.org', password: 'correct horse' };
  const [cookie] = (await login(bff, B, ada)).headers['set-cookie'][0].split(';');
  for (let n = 0; n < 8; n++) await login(bff, `192.0.2.${10 + n}`, { email: ada.email });
  const stranger = await login(bff, B, ada);
  assert.deepEqual([stranger.status, stranger.headers['retry-after'] > 0], [429, true]);
  assert.equal((await login(bff, B, ada, { cookie })).body, 'welcome');
  return bff;
}

for (const file of ['express.js', 'fastify.js', 'hono.js']) {
  test(`${file}, against the Rust backend`, (t) => assertRecipe(t, file));
}

test('Nuxt, built and moved away from node_modules, against the Rust backend', async (t) => {
  const env = { ...process.env, NUXT_TELEMETRY_DISABLED: '1', NUXT_NO_UPDATE_CHECK: '1', CI: '1' };
  await run(process.execPath, [here('node_modules/nuxt/bin/nuxt.mjs'), 'build'], { cwd: app, env });
  const cwd = mkdtempSync(join(tmpdir(), 'harmony-'));
  t.after(() => rmSync(cwd, { recursive: true }));
  cpSync(join(app, '.output'), cwd, { recursive: true, verbatimSymlinks: true });
  cpSync(join(app, 'policy.toml'), join(cwd, 'policy.toml'));

  const bff = await assertRecipe(t, 'server/index.mjs', cwd);
  assert.match((await call(bff.url, '/', { method: 'GET' })).body, /Home/);
  assert.equal((await login(bff, '192.0.2.99', {}, { path: '/inner' })).status, 503);
});

test('Express as the backend', async (t) => {
  const backend = await launch(t, 'express-backend.js');
  const forged = { path: '/auth/login', 'x-harmony-bff-visitor': `v1 ${B}` };
  const statuses = [];
  for (let n = 0; n < 9; n++) statuses.push((await login(backend, B, {}, forged)).status);
  assert.deepEqual(statuses, [...Array(8).fill(401), 429]);

  await assertLimits(await launch(t, 'express.js', backend));
  await backend.until(/"attested":true,"address":"198\.51\.100\.9"/);
  assert.match(backend.output, /"attested":false,"address":"127\.0\.0\.1","reason":"malformed"/);
});
