import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Admission, Keys, Limiter, Signer, Verifier } from 'harmony-visitor';
import { ManualClock } from 'harmony-visitor/testing';
import { KEY } from './support/servers.js';

const keys = Keys.parse(KEY);
const address = '203.0.113.7';
const budgets = { all: { limit: 10, per: '1h', default: true } };

function setUp(options) {
  const clock = new ManualClock();
  const verifier = new Verifier(new Limiter({ budgets }, { clock }), { keys, ...options });
  const signer = new Signer({ keys, clock });
  return {
    signAfter(milliseconds) {
      clock.advance(milliseconds);
      return signer.proof(Admission.vouchedForByOwnLimiter(address), 'POST', '/x');
    },
    reasonFor: async (proof) => (await verifier.attest(proof, 'POST', '/x')).reason,
  };
}

function verify(policy, url) {
  const request = { method: 'POST', url, headers: {}, rawHeaders: [] };
  const verifier = new Verifier(new Limiter(policy), { keys });
  return verifier.verify({ ...request, socket: { remoteAddress: address } });
}

test('a target with two readings pays each budget once', async () => {
  assert.equal((await verify({ budgets }, '//a/b')).admission.standing.remaining, 9);
});

test('an exempt visitor is exempt under both readings', async () => {
  const { admission } = await verify({ budgets, address: { exempt: [address] } }, '//a/b');
  assert.equal(admission.standing, undefined);
});

test('a strict start refuses the proofs of the first 5 s', async () => {
  const [usual, strict] = [setUp(), setUp({ strictStart: true })];
  assert.equal(await usual.reasonFor(usual.signAfter(4000)), undefined);
  assert.equal(await strict.reasonFor(strict.signAfter(4000)), 'before_horizon');
  assert.equal(await strict.reasonFor(strict.signAfter(1001)), undefined);
});

test('a full replay cache refuses what it has forgotten', async () => {
  for (const [replayCapacity, reason] of [
    [undefined, 'replayed'],
    [1, 'before_horizon'],
  ]) {
    const { signAfter, reasonFor } = setUp({ replayCapacity });
    const first = signAfter(1);
    assert.equal(await reasonFor(first), undefined);
    for (let more = 0; more < 200; more++) assert.equal(await reasonFor(signAfter(1)), undefined);
    assert.equal(await reasonFor(first), reason);
  }
  assert.throws(() => setUp({ replayCapacity: 0 }), /replayCapacity is 0/);
});
