import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const manual = readFileSync(new URL('../../../docs/frameworks.md', import.meta.url), 'utf8');

/** Each example of docs/frameworks.md, by the file name in its first line. */
export const RECIPES = Object.fromEntries(
  [...manual.matchAll(/^```\w+\n(\S+ (\S+)\n.*?)^```/gms)].map(([, code, name]) => [name, code]),
);

export function writeFiles(folder, files) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
}
