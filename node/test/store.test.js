import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Keys, Limiter, Signer, Verifier } from 'harmony-visitor';
import { harmony } from 'harmony-visitor/sveltekit';
import { eventFor } from './support/events.js';
import { runScript } from './support/script.js';
import { freePort, KEY, start } from './support/servers.js';

const attempt = { method: 'POST', path: '/login', address: '203.0.113.7' };

async function startRedis(t) {
  const port = await freePort();
  const redis = start(t, 'redis-server', ['--bind', '127.0.0.1', '--port', port, '--save', '']);
  await redis.until(/Ready to accept/);
  const policy = {
    budgets: { login: { limit: 8, per: '15m', routes: ['POST /login'] } },
    store: { url: `redis://127.0.0.1:${port}`, prefix: 't', timeout: '2s', when_down: 'refuse' },
  };
  return { policy, stop: redis.stop };
}

test('replicas share counters and nonces', async (t) => {
  const { policy } = await startRedis(t);
  const replicas = [new Limiter(policy), new Limiter(policy)];
  const keys = Keys.parse(KEY);
  const verifiers = replicas.map((limiter) => new Verifier(limiter, { keys }));

  const attempts = Array.from({ length: 100 }, (_, index) => replicas[index % 2].admit(attempt));
  const admitted = (await Promise.allSettled(attempts)).filter(({ value }) => value);
  assert.equal(admitted.length, 8);

  const proof = new Signer({ keys }).proof(admitted[0].value, 'POST', '/x');
  assert.equal((await verifiers[0].attest(proof, 'POST', '/x')).attested, true);
  assert.equal((await verifiers[1].attest(proof, 'POST', '/x')).reason, 'replayed');

  const [here, there] = replicas.map((limiter) => limiter.budget('login'));
  const receipt = await here.charge({ tenant: 'acme' }, 3);
  assert.equal((await there.peek({ tenant: 'acme' })).remaining, 5);
  assert.deepEqual(await Promise.all([receipt.refund(), receipt.refund()]), [true, false]);
  assert.equal((await there.peek({ tenant: 'acme' })).remaining, 8);
});

test('an outage is a refusal, not a crash', async (t) => {
  const { policy, stop } = await startRedis(t);
  const limiter = new Limiter(policy);
  await limiter.admit(attempt);
  await stop();
  await assert.rejects(limiter.admit(attempt), { code: 'store_unavailable', status: 503 });
  await assert.rejects(limiter.budget('login').reset({ other: 'x' }), { status: 503 });
});

test('peek and reset say when the store was not reached', async (t) => {
  const { policy, stop } = await startRedis(t);
  const store = { ...policy.store, when_down: 'local' };
  const budget = new Limiter({ ...policy, store }).budget('login');
  assert.deepEqual(await budget.peek({ other: 'x' }), { limit: 8, remaining: 8, reset: 0 });
  await stop();
  assert.equal((await budget.peek({ other: 'x' })).storeUnavailable, true);
  await assert.rejects(budget.reset({ other: 'x' }), { code: 'store_unavailable' });
});

test('the hooks pay all of a route in the store or none, and give a success back', async (t) => {
  const { policy } = await startRedis(t);
  const { login } = policy.budgets;
  const budgets = { login, few: { ...login, limit: 2, count: 'failures' } };
  const backend = { url: 'http://api', attest: login.routes, keys: Keys.parse(KEY) };
  const { handle, succeeded, limiter } = harmony({ policy: { ...policy, budgets }, backend });
  const send = (work) =>
    handle({
      event: eventFor('/login'),
      resolve: async (event) => new Response(await work(event)),
    });

  await send(succeeded);
  const responses = await Promise.all(Array.from({ length: 20 }, () => send(() => {})));
  assert.equal(responses.filter(({ ok }) => ok).length, 2);
  assert.equal((await limiter.budget('login').peek({ address: attempt.address })).remaining, 5);
});

test('a process exits by itself, even after a worker was ended in mid-call', async (t) => {
  const { policy } = await startRedis(t);
  const setUp = `
    const { Limiter, Verifier } = await import('harmony-visitor');
    const limiter = new Limiter(${JSON.stringify(policy)});
    new Verifier(limiter);
    const peek = () => limiter.budget('login').peek({ other: 'x' });`;
  const inWorker = `(async () => { ${setUp}
    (await import('node:worker_threads')).parentPort.postMessage(await peek());
    for (;;) await peek();
  })()`;
  const script = `${setUp}
    const { Worker } = await import('node:worker_threads');
    const worker = new Worker(${JSON.stringify(inWorker)}, { eval: true });
    await new Promise((resolve) => worker.once('message', resolve));
    await worker.terminate();
    process.stdout.write(String((await peek()).remaining));`;
  const { stdout, stderr } = await runScript(script, { HARMONY_BFF_VISITOR_KEY: '' });
  assert.equal(stdout, '8');
  assert.match(stderr, /no key is configured/);
});

const skip = Boolean(process.versions.bun ?? process.versions.deno) && "it counts Node's threads";

test('limiters that are dropped or edited away release what they hold', { skip }, async (t) => {
  const { policy } = await startRedis(t);
  const { stdout } = await runScript(
    `import { readdirSync } from 'node:fs';
    import { Limiter } from 'harmony-visitor';
    import { harmony } from 'harmony-visitor/sveltekit';
    const policy = ${JSON.stringify(policy)};
    const held = () => ['task', 'fd'].map((kind) => readdirSync('/proc/self/' + kind).length);
    async function hold(make, count) {
      const all = [];
      while (all.length < count) {
        policy.budgets.login.limit += 100;
        all.push(make());
        await all.at(-1).admit(${JSON.stringify(attempt)});
      }
      return held();
    }
    const edit = () => harmony({ policy }).limiter;
    const baseline = await hold(edit, 3);
    const isReleased = () => held().every((count, index) => count <= baseline[index]);
    for (const make of [edit, () => new Limiter(policy)]) {
      const peak = await hold(make, 10);
      while (!isReleased()) {
        await new Promise((resolve) => setTimeout(resolve, 20));
        gc();
      }
      console.log(peak.every((count, index) => count > baseline[index] + 5));
    }`,
    { NODE_OPTIONS: '--expose-gc' },
  );
  assert.equal(stdout, 'true\ntrue\n');
});
