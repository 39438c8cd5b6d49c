import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { test } from 'node:test';
import { Keys, Limiter, Verifier } from 'harmony-visitor';
import { ManualClock, signExactly } from 'harmony-visitor/testing';

const vectors = JSON.parse(readFileSync(new URL('../../tests/vectors.json', import.meta.url)));

test('key ids', () => {
  const keys = Keys.parse(Object.keys(vectors.key_ids).join(','));
  assert.deepEqual(keys.ids, Object.values(vectors.key_ids));
});

for (const { key, header, issued_ms, ...fields } of vectors.sign) {
  test(`signs ${fields.address} ${fields.route.slice(0, 20)}`, () => {
    assert.equal(signExactly(Keys.parse(key), { ...fields, issuedMs: issued_ms }), header);
  });
}

for (const { name, keys, ids } of vectors.key_lists) {
  test(`reads keys: ${name}`, () => {
    const read = () => Keys.parse(keys.join(',')).ids;
    if (ids === null) assert.throws(read, { name: 'ConfigError' });
    else assert.deepEqual(read(), ids);
  });
}

async function verify({ keys, method, route, now_ms }, lines) {
  // Started long before, so that no vector falls behind the replay horizon.
  const clock = new ManualClock(0);
  const limiter = new Limiter({ budgets: { any: { limit: 1, per: '1s' } } }, { clock });
  const verifier = new Verifier(limiter, { keys: Keys.parse(keys.join(',')) });
  clock.setWall(now_ms);
  const { attested, address, reason } = await verifier.attest(lines, method, route);
  return attested ? { attested, address } : { attested, reason };
}

for (const vector of vectors.verify) {
  test(`verifies: ${vector.name}`, async () => {
    assert.deepEqual(await verify(vector, vector.headers), vector.result);
  });
}

for (const vector of vectors.verify_http) {
  test(`verifies over HTTP: ${vector.name}`, async (t) => {
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    const socket = connect(server.address().port, '127.0.0.1');
    t.after(() => {
      socket.destroy();
      server.close();
    });
    socket.write(`GET / HTTP/1.1\r\nhost: a\r\nx-harmony-bff-visitor:${vector.headers[0]}\r\n\r\n`);
    const [request] = await once(server, 'request');
    const lines = request.headersDistinct['x-harmony-bff-visitor'];
    assert.deepEqual(await verify(vector, lines), vector.result);
  });
}

for (const { name, settings, counters } of vectors.counters) {
  test(`counts: ${name}`, async () => {
    const policy = { address: settings, budgets: { any: { limit: 100, per: '1h' } } };
    const budget = new Limiter(policy).budget('any');
    for (const [charged, counter] of Object.entries(counters)) {
      await budget.charge({ address: charged });
      for (const [address, itsCounter] of Object.entries(counters)) {
        const { remaining } = await budget.peek({ address });
        assert.equal(remaining < 100, counter === itsCounter, `${charged} and ${address}`);
      }
      await budget.reset({ address: charged });
    }
  });
}
