// Builds dist/: the addon for this machine, and the TypeScript above it.
// Arguments replace Cargo's, which are `--release --package harmony-node`.

import { execFileSync, execSync } from 'node:child_process';
import { copyFileSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const given = process.argv.slice(2);
const selection = given.length > 0 ? given : ['--release', '--package', 'harmony-node'];
const messages = execFileSync(
  'cargo',
  ['build', '--locked', '--message-format=json-render-diagnostics', ...selection],
  { encoding: 'utf8', maxBuffer: Infinity, stdio: ['ignore', 'pipe', 'inherit'] },
);
const addon = messages
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))
  .filter((message) => message.target?.name === 'harmony_node')
  .flatMap((message) => message.filenames)
  .find((file) => /\.(so|dylib|dll)$/.test(file));

rmSync('dist', { recursive: true, force: true });
execSync('tsc', { stdio: 'inherit' });
copyFileSync(addon, `dist/harmony-visitor.${process.platform}-${process.arch}.node`);
for (const licence of ['LICENSE-APACHE', 'LICENSE-MIT']) {
  copyFileSync(`../${licence}`, `dist/${licence}`);
}
