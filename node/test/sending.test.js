// What leaves, through `backend.fetch`, its portable twin and SvelteKit's `handleFetch`.

import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Admission, Backend, HEADER, Keys } from 'harmony-visitor';
import * as portable from 'harmony-visitor/portable';
import { harmony } from 'harmony-visitor/sveltekit';
import { runScript } from './support/script.js';
import { RESPELLINGS, VISITORS_HEADERS as theirs } from './support/sending.js';
import { KEY, serve } from './support/servers.js';

const options = { attest: ['POST /u/{*rest}'], keys: Keys.parse(KEY) };
const ADDRESS = '203.0.113.7';

const senders = {
  'backend.fetch'(url, path, init) {
    const visitor = Admission.vouchedForByOwnLimiter(ADDRESS);
    return new Backend({ ...options, url }).fetch(path, visitor, init);
  },
  async portable(url, path, init) {
    const visitor = portable.Admission.vouchedForByOwnLimiter(ADDRESS);
    const keys = await portable.Keys.parse(KEY);
    return new portable.Backend({ ...options, keys, url }).fetch(path, visitor, init);
  },
  handleFetch(url, path, init) {
    const policy = { budgets: { all: { limit: 1000, per: '1s', default: true } } };
    const { handle, handleFetch } = harmony({ policy, backend: { ...options, url } });
    const page = new URL('http://bff/');
    const event = {
      url: page,
      request: new Request(page),
      route: { id: '/' },
      params: {},
      locals: {},
    };
    event.getClientAddress = () => ADDRESS;
    const request = new Request(url + path, init);
    return handle({ event, resolve: () => handleFetch({ event, request, fetch }) });
  },
};

/** Gives a function that sends a call, and tells what arrived. */
async function mirror(t, send) {
  const url = await serve(t, async (request, response) => {
    const { url: target, headers } = request;
    const signed = headers[HEADER]?.split(' ')[6];
    response.end(JSON.stringify({ target, headers, signed, body: await text(request) }));
  });
  return async (path, init) => (await send(url, path, { method: 'POST', ...init })).json();
}

for (const [name, send] of Object.entries(senders)) {
  test(`${name} sends and signs the normal form`, async (t) => {
    const arrival = await mirror(t, send);
    for (const [given, normal] of RESPELLINGS) {
      const { target, signed } = await arrival(`${given}?q=%7e`);
      assert.deepEqual([target, signed], [`${normal}?q=%7e`, normal]);
    }
    let everyEscape = '/u/';
    for (let byte = 0; byte < 256; byte++) everyEscape += `%${byte.toString(16).padStart(2, 0)}`;
    const { target, signed } = await arrival(`${everyEscape}!$&'()*+,;=:@`);
    assert.equal(signed, target);
    assert.equal((await arrival('/other//%7e')).target, '/other//%7e');
  });

  test(`${name} keeps the body and the signal of a call whose path it respells`, async (t) => {
    const arrival = await mirror(t, send);
    const { body, headers } = await arrival('/u/a|b', { body: new URLSearchParams({ a: 'b' }) });
    assert.deepEqual([body, headers['content-length']], ['a=b', '3']);
    assert.match(headers['content-type'], /urlencoded/);

    // Of a length that no runtime can know beforehand.
    const stream = new ReadableStream({
      async start(controller) {
        controller.enqueue(Buffer.from('x'));
        await sleep(20);
        controller.close();
      },
    });
    const streamed = await arrival('/u/a|b', { body: stream, duplex: 'half' });
    assert.deepEqual([streamed.body, streamed.headers['transfer-encoding']], ['x', 'chunked']);
    const signal = AbortSignal.abort();
    await assert.rejects(arrival('/u/a|b', { signal }), { name: 'AbortError' });
  });

  test(`${name} leaves the fields of the visitor's connection behind`, async (t) => {
    const arrival = await mirror(t, send);
    for (const path of ['/u/a', '/u/a|b', '/other']) {
      const { headers, signed, body } = await arrival(path, {
        headers: theirs,
        body: 'a new body',
      });
      const kept = Object.keys(theirs).filter((field) => headers[field] === theirs[field]);
      assert.deepEqual([kept, body], [['accept-language'], 'a new body']);
      assert.equal(signed !== undefined, path !== '/other');
    }
  });
}

test('an attested route that goes without a proof is counted, and warns once', async (t) => {
  const url = await serve(t, (_, response) => response.end());
  const { stdout, stderr } = await runScript(
    `import * as harmony from 'harmony-visitor';
    const backend = new harmony.Backend({ url: '${url}', attest: ['GET /a', 'GET /u/{email}'] });
    const trial = { limit: 1, per: '1s', default: true, shadow: true };
    const nowhere = await new harmony.Limiter({ budgets: { trial } }).admitTo('trial', {});
    for (const path of ['/u/ada', '/u/ada', '/other']) {
      await backend.fetch(path);
      await backend.fetch(path, nowhere);
    }
    console.log(harmony.metrics?.());`,
    { HARMONY_BFF_VISITOR_KEY: KEY },
  );
  const [noAdmission, noAddress, ...more] = stderr.match(/.*without a proof.*/g) ?? [];
  assert.match(noAdmission, /GET \/u\/\{email\} .* no budget admitted .* policy/);
  assert.match(noAddress, /\[address\]/);
  assert.deepEqual(more, []);
  assert.match(stdout, /^harmony_signer_calls_total\{outcome="no_admission"\} 2$/m);
  assert.match(stdout, /^harmony_signer_calls_total\{outcome="no_address"\} 2$/m);
});

test('backend.fetch signs the method as it is sent, and takes a Request for its options', async (t) => {
  const arrival = await mirror(t, senders['backend.fetch']);
  assert.match((await arrival('/u/a', { method: 'post' })).headers[HEADER], / POST \/u\/a /);

  const url = await serve(t, async (request, response) => response.end(await text(request)));
  const init = new Request('http://bff/', { method: 'POST', body: 'relayed' });
  assert.equal(await (await senders['backend.fetch'](url, '/u/a', init)).text(), 'relayed');
});
