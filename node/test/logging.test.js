import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { test } from 'node:test';
import { evaluating, runScript } from './support/script.js';

const IMPORT = "const { Keys } = await import('harmony-visitor');";

for (const [state, spoil] of [
  ['is never read', (stderr) => stderr.pause()],
  ['has lost its reader', (stderr) => stderr.destroy()],
]) {
  test(`a log that ${state} holds nothing up`, { timeout: 30_000 }, async (t) => {
    // Each pass warns that there is no key: several mebibytes in all.
    const script = `${IMPORT}
      const keys = Keys.parse('');
      for (let pass = 0; pass < 20_000; pass++) Keys.parse('');
      keys.replace('6b'.repeat(32));
      keys.replace('');
      process.exitCode = keys.ids.length;`;
    const child = spawn(process.execPath, evaluating(script), {
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    t.after(() => child.kill('SIGKILL'));
    spoil(child.stderr);
    assert.deepEqual(await once(child, 'exit'), [0, null]);
  });
}

test('warnings are written before the process exits', async () => {
  const { stderr } = await runScript(`${IMPORT}
    for (let pass = 0; pass < 100; pass++) Keys.parse('');
    process.exit();`);
  assert.equal(stderr.match(/no key is configured/g).length, 100);
});
