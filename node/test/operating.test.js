// What an operator does to a running process, and what it tells them.

import assert from 'node:assert/strict';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { Keys, Limiter, metrics } from 'harmony-visitor';
import { runScript } from './support/script.js';
import { freePort, KEY, start } from './support/servers.js';

const address = '203.0.113.7';
const hourly = (limit, more) => ({ limit, per: '1h', ...more });
const IMPORT = "import { Keys, Limiter, setLogger } from 'harmony-visitor';";

/** The events that a logger is given while `script` runs, and standard error. */
async function logged(script) {
  const { stdout, stderr } = await runScript(`${IMPORT}
    setLogger((event) => console.log(JSON.stringify(event)));
    ${script}`);
  return { events: stdout.split('\n').filter(Boolean).map(JSON.parse), stderr };
}

test('a reload keeps the counters, and a bad one changes nothing', async () => {
  const limiter = new Limiter({ budgets: { login: hourly(5), held: hourly(1), old: hourly(1) } });
  limiter.budget('held');
  for (const name of ['login', 'login', 'old']) await limiter.admitTo(name, { address });
  for (const [policy, message] of [
    [{ budgets: { login: hourly(0), held: hourly(1) } }, /limit/],
    [{ budgets: { login: hourly(1) } }, /still charges/],
    ['missing.toml', /missing\.toml/],
  ]) {
    assert.throws(() => limiter.reload(policy), { name: 'ConfigError', message });
  }
  assert.equal((await limiter.peek({ address })).login.remaining, 3);

  limiter.reload({ budgets: { login: hourly(2), held: hourly(1) } });
  await assert.rejects(limiter.admitTo('login', { address }), { status: 429, address });
  assert.deepEqual(Object.keys(await limiter.peek({ address })), ['login', 'held']);
});

test("all of a caller's budgets are shown and given back at once", async () => {
  const limiter = new Limiter({ budgets: { login: hourly(1, { block: '1d' }), api: hourly(3) } });
  for (const name of ['login', 'api']) await limiter.admitTo(name, { address });
  await assert.rejects(limiter.admitTo('login', { address }));
  const { login, api } = await limiter.peek({ address });
  assert.deepEqual([login.blocked, api.blocked, api.remaining], [true, false, 2]);

  await limiter.reset({ address });
  assert.deepEqual(await limiter.peek({ address }), {
    login: { limit: 1, remaining: 1, reset: 0, blocked: false },
    api: { limit: 3, remaining: 3, reset: 0, blocked: false },
  });
});

test('a store that is down is an event, a series, and an error from peek and reset', async () => {
  const store = { url: `redis://127.0.0.1:${await freePort()}`, prefix: 't' };
  const { events } = await logged(`
    const limiter = new Limiter(${JSON.stringify({ budgets: { login: hourly(1) }, store })});
    const print = (message) => console.log(JSON.stringify({ message }));
    await limiter.admitTo('login', { address: '${address}' });
    for (const call of ['peek', 'reset']) {
      await limiter[call]({ other: 'x' }).catch(({ code }) => print(code));
    }
    print(limiter.metrics());
    await new Promise((resolve) => setTimeout(resolve, 200));`);
  assert.equal(events.filter(({ message }) => message === 'store_unavailable').length, 2);
  assert.ok(events.some(({ level, message }) => level === 'warn' && /store/.test(message)));
  assert.ok(events.some(({ message }) => /^harmony_store_\w+(\{.*\})? \d/m.test(message)));
});

test("a limiter's metrics are its own, and start at zero", async () => {
  const [used, idle] = [0, 1].map(() => new Limiter({ budgets: { measured: hourly(2) } }));
  await used.admitTo('measured', { address });
  const admitted = (text) => text.match(/budget="measured",outcome="admitted".*\} (\d+)/)[1];
  assert.deepEqual([used.metrics(), idle.metrics(), metrics()].map(admitted), ['1', '0', '1']);
  assert.match(idle.metrics(), /^# HELP harmony_budget_decisions_total/m);
});

test('a logger hears who ran out, in shadow mode too, and standard error is silent', async () => {
  const { events, stderr } = await logged(`
    const limiter = new Limiter({ budgets: { login: { limit: 1, per: '1h', shadow: true } } });
    for (const _ of [1, 2, 3]) await limiter.admitTo('login', { address: '${address}' });
    for (const _ of [1, 2]) await limiter.budget('login').charge({ email: 'ada@example.org' });
    Keys.parse('');
    process.exit();`);
  const [byAddress, byEmail, warning, ...others] = events;
  const { wait_seconds, ...fields } = byAddress;
  const expected = { level: 'info', message: 'a caller ran out', budget: 'login', shadow: true };
  assert.deepEqual(fields, { ...expected, caller: address });
  assert.ok(wait_seconds > 3500 && wait_seconds <= 3600);
  assert.doesNotMatch(byEmail.caller, /example/);
  assert.match(`${warning.level} ${warning.message}`, /^warn .*no key is configured/);
  assert.deepEqual([others, stderr], [[], '']);
});

test('a busy logger holds nothing up, and what it has no room for goes to standard error', async () => {
  const { events, stderr } = await logged("for (let n = 0; n < 1030; n++) Keys.parse('');");
  assert.deepEqual([events.length, stderr.match(/no key is configured/g).length], [1024, 6]);
});

test('a logger that fails, or whose thread has ended, loses no warning', async () => {
  const { stderr } = await runScript(`${IMPORT}
    import { once } from 'node:events';
    import { Worker } from 'node:worker_threads';
    await new Promise((resolve) => {
      setLogger(() => { resolve(); throw new Error('full disk'); });
      Keys.parse('');
      setTimeout(() => {}, 20);
    });
    const worker = new Worker(\`import('harmony-visitor').then(({ setLogger }) => {
      setLogger(() => {});
      setInterval(() => {}, 1000);
      require('node:worker_threads').parentPort.postMessage('');
    })\`, { eval: true, execArgv: [] });
    await once(worker, 'message');
    await worker.terminate();
    Keys.parse('');`);
  assert.match(stderr, /the logger failed \(Error: full disk\) on: .*no key/);
  assert.equal(stderr.match(/no key is configured/g).length, 2);
});

test('production can insist on a key', () => {
  assert.equal(Keys.parse(KEY).required().ids.length, 1);
  assert.throws(() => Keys.parse('').required(), { name: 'ConfigError', message: /key/ });
});

const skip =
  'deno' in process.versions && 'Deno resolves no package for a script outside a project';

test('three workers with no store earn one warning', { skip }, async (t) => {
  const cwd = await mkdtemp(join(tmpdir(), 'harmony-'));
  t.after(() => rm(cwd, { recursive: true }));
  const script = `import cluster from 'node:cluster';
    import { Limiter } from '${import.meta.resolve('harmony-visitor')}';
    for (const _ of [1, 2]) new Limiter({ budgets: { login: { limit: 8, per: '1h' } } });
    if (cluster.isWorker) cluster.worker.disconnect();
    else for (const _ of [1, 2, 3]) cluster.fork().on('exit', () => console.log('ended'));`;
  await writeFile(join(cwd, 'cluster.mjs'), script);
  const primary = start(t, process.execPath, ['cluster.mjs'], { cwd });
  await primary.until(/(ended.*){3}/s);
  assert.equal(primary.output.match(/counts alone.*add a \[store\]/g).length, 1);
});
