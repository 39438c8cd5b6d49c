import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { Keys } from 'harmony-visitor';
import { runScript } from './support/script.js';
import { KEY } from './support/servers.js';

function keyFile(t) {
  const folder = mkdtempSync(join(tmpdir(), 'harmony-'));
  t.after(() => rmSync(folder, { recursive: true }));
  const path = join(folder, 'key');
  writeFileSync(path, `${KEY}\n`);
  return path;
}

test('a key file must exist, and is followed', { timeout: 20_000 }, async (t) => {
  const path = keyFile(t);
  assert.throws(() => Keys.fromFile(`${path}-missing`), { name: 'ConfigError' });
  const keys = Keys.fromFile(path);
  assert.deepEqual(keys.ids, Keys.parse(KEY).ids);

  const rotated = `${'6b'.repeat(32)},${KEY}`;
  writeFileSync(path, rotated);
  while (keys.ids.length === 1) await sleep(50, undefined, { signal: t.signal });
  assert.deepEqual(keys.ids, Keys.parse(rotated).ids);
});

test('the environment can name the file, and following it lets the process exit', async (t) => {
  const script = `
    globalThis.keys = (await import('harmony-visitor')).Keys.fromEnv();
    process.stdout.write(keys.ids.join());`;
  const env = { HARMONY_BFF_VISITOR_KEY: undefined, HARMONY_BFF_VISITOR_KEY_FILE: keyFile(t) };
  assert.equal((await runScript(script, env)).stdout, Keys.parse(KEY).ids.join());
  await assert.rejects(runScript(script, { ...env, HARMONY_BFF_VISITOR_KEY: KEY }), /ConfigError/);
});
