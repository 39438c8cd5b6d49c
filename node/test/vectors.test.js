import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Keys, Limiter, Verifier } from 'harmony-visitor';
import { ManualClock, signExactly } from 'harmony-visitor/testing';

const vectors = JSON.parse(readFileSync(new URL('../../tests/vectors.json', import.meta.url)));

test('key ids', () => {
  const keys = Keys.parse(Object.keys(vectors.key_ids).join(','));
  assert.deepEqual(keys.ids, Object.values(vectors.key_ids));
});

for (const { key, header, issued_ms, ...fields } of vectors.sign) {
  test(`signs ${fields.address} ${fields.route}`, () => {
    assert.equal(signExactly(Keys.parse(key), { ...fields, issuedMs: issued_ms }), header);
  });
}

for (const { name, keys, headers, method, route, now_ms, result } of vectors.verify) {
  test(`verifies: ${name}`, async () => {
    // Started long before, so that no vector falls behind the replay horizon.
    const clock = new ManualClock(0);
    const limiter = new Limiter({ budgets: { any: { limit: 1, per: '1s' } } }, { clock });
    const verifier = new Verifier(limiter, { keys: Keys.parse(keys.join(',')) });
    clock.setWall(now_ms);
    const { attested, address, reason } = await verifier.attest(headers, method, route);
    assert.deepEqual(attested ? { attested, address } : { attested, reason }, result);
  });
}
