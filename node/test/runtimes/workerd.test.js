// harmony-visitor/portable, bundled as Workers are, in real workerd.

import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { startBackend } from '../e2e/application.js';
import { RECIPES, writeFiles } from '../support/recipes.js';
import { RESPELLINGS, VISITORS_HEADERS } from '../support/sending.js';
import { call, KEY, recorder, serve, start } from '../support/servers.js';

const WORKERD = createRequire(import.meta.url)('workerd').default;
const HEADER = 'x-harmony-bff-visitor';
const read = (path) => readFileSync(new URL(path, import.meta.url), 'utf8');

/** Stands in for Cloudflare's rate limiting binding. */
const OWN_LIMITER = `
  import { WorkerEntrypoint } from 'cloudflare:workers';
  const counts = {};
  export default class extends WorkerEntrypoint {
    limit({ key }) { return { success: (counts[key] = (counts[key] ?? 0) + 1) <= 9 }; }
  }`;

async function bundle(contents, conditions) {
  const stdin = { contents, resolveDir: fileURLToPath(new URL('../support', import.meta.url)) };
  const options = { bundle: true, format: 'esm', write: false, logLevel: 'silent' };
  return (await build({ ...options, stdin, conditions, platform: 'browser' })).outputFiles[0].text;
}

/** With no compatibility flag, so nothing of Node's is there. It can reach only this machine. */
async function startWorker(t, source, backendUrl = '') {
  const cwd = mkdtempSync(join(tmpdir(), 'harmony-'));
  t.after(() => rmSync(cwd, { recursive: true }));
  const worker = (name) =>
    `modules = [(name = "${name}", esModule = embed "${name}")], compatibilityDate = "2025-01-01"`;
  writeFiles(cwd, {
    'main.js': await bundle(source, ['workerd', 'worker']),
    'limiter.js': OWN_LIMITER,
    'config.capnp': `
      using Workerd = import "/workerd/workerd.capnp";
      const config :Workerd.Config = (
        services = [
          (name = "main", worker = (${worker('main.js')}, bindings = [
            (name = "HARMONY_BFF_VISITOR_KEY", text = "${KEY}"),
            (name = "BACKEND_URL", text = "${backendUrl}"),
            (name = "LOGINS", service = "limiter")])),
          (name = "limiter", worker = (${worker('limiter.js')})),
          (name = "internet", network = (allow = ["127.0.0.1/32"]))],
        sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")]);`,
  });
  const server = start(t, WORKERD, ['serve', 'config.capnp', '--control-fd=1'], { cwd });
  const [, port] = await server.until(/"port":(\d+)/);
  return `http://127.0.0.1:${port}`;
}

test('it bundles for edge runtimes, and not for browsers', async () => {
  for (const condition of ['workerd', 'edge-light']) {
    assert.match(await bundle(RECIPES['worker.js'], [condition]), /crypto\.subtle\.sign/);
  }
  await assert.rejects(bundle(RECIPES['worker.js'], []), /Could not resolve "harmony-visitor/);
});

test("the manual's Worker, against the Rust verifier", async (t) => {
  const backend = await startBackend(t);
  const url = await startWorker(t, RECIPES['worker.js'], backend.url);
  const login = (address, email, password, cookie = 'a=b') => {
    const headers = { 'cf-connecting-ip': address, cookie };
    return call(url, '/login', { headers, body: JSON.stringify({ email, password }) });
  };

  const answers = [];
  for (let n = 0; n < 10; n++) answers.push(await login('203.0.113.7', `${n}@example.org`));
  const statuses = answers.map(({ status }) => status);
  assert.deepEqual(statuses, [...Array(8).fill(401), 429, 429]);
  assert.equal(JSON.parse(answers[8].body).code, 'rate_limited');
  assert.ok(answers[8].headers['retry-after'] > 0);
  assert.equal(answers[9].body, 'Too many attempts');
  assert.equal((await login('2001:DB8:0::1', 'bob@example.org')).status, 401);
  await backend.until(/Attested.*203\.0\.113\.7(.|\n)*Attested.*2001:db8::1/);

  const ada = ['ada@example.org', 'correct horse'];
  const [cookie] = (await login('198.51.100.1', ...ada)).headers['set-cookie'][0].split(';');
  for (let n = 0; n < 8; n++) await login(`192.0.2.${n}`, ada[0]);
  assert.equal((await login('198.51.100.2', ...ada)).status, 429);
  assert.equal((await login('198.51.100.2', ...ada, cookie)).status, 200);
});

test('the vectors and the sending rules', async (t) => {
  const worker = await startWorker(t, read('../support/probe-worker.js'));
  const ask = async (job) =>
    JSON.parse((await call(worker, '/', { body: JSON.stringify(job) })).body);
  const { url, seen } = await recorder(t);

  for (const vector of JSON.parse(read('../../../tests/vectors.json')).sign) {
    assert.equal(await ask({ vector }), vector.header);
  }
  for (const [given, normal] of RESPELLINGS) {
    await ask({ options: { url }, path: `${given}?q=%7e` });
    const { url: target, headers } = seen.pop();
    assert.deepEqual([target, headers[HEADER].split(' ')[6]], [`${normal}?q=%7e`, normal]);
  }

  await ask({
    options: { url },
    path: '/',
    init: { headers: VISITORS_HEADERS, body: 'a new body' },
  });
  const { headers } = seen.pop();
  const kept = Object.entries(VISITORS_HEADERS).filter(([name, value]) => headers[name] === value);
  assert.deepEqual(kept, [['accept-language', 'fr']]);
  assert.deepEqual([headers['content-length'], HEADER in headers], ['10', true]);

  const moved = await serve(t, (_, response) => response.writeHead(307, { location: url }).end());
  const answer = await ask({ options: { url: moved }, path: '/', init: { redirect: 'follow' } });
  assert.deepEqual([answer, seen], [{ status: 307 }, []]);

  const silent = { url: await serve(t, () => {}), timeoutMs: 20 };
  assert.deepEqual(await ask({ options: silent, path: '/' }), { thrown: 'TimeoutError' });
});
