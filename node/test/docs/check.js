// Type-checks the examples of the Node and Next.js manuals against the built package. One that
// starts with a comment naming a file goes in that file, so that others can import it.

import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('.', import.meta.url)));
const read = (page) => readFileSync(`../../../docs/${page}.md`, 'utf8');
const manual = ['node', 'nextjs'].map(read).join('\n');
const examples = [...manual.matchAll(/^```(?:ts|js)\n(.*?)^```/gms)].map(([, code]) => code);
assert.ok(examples.length > 0);

rmSync('build', { recursive: true, force: true });
for (const [index, code] of examples.entries()) {
  const file = join('build', code.match(/^\/\/ (\S+\.ts)\n/)?.[1] ?? `example-${index + 1}.ts`);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, code);
}
execSync('tsc', { stdio: 'inherit' });
