import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const SCRIPT = fileURLToPath(new URL('../../scripts/pack.js', import.meta.url));

/** Packs the build into `folder`. Gives the paths of the main tarball and the platform's. */
export async function pack(folder, ...options) {
  const { stdout } = await promisify(execFile)('node', [SCRIPT, '--out', folder, ...options]);
  return stdout.trim().split('\n');
}
