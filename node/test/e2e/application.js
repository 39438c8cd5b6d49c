// The example application, installed from the packed tarballs in a folder of its own.

import { execFile } from 'node:child_process';
import { appendFile, cp, mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { pack } from '../support/pack.js';
import { freePort, KEY, start } from '../support/servers.js';

const root = fileURLToPath(new URL('../../..', import.meta.url));
const run = promisify(execFile);
export const VITE = 'node_modules/vite/bin/vite.js';

/** With `additions/` laid over it: routes that the example has no use for. */
export async function install(t, packages) {
  const cwd = await mkdtemp(join(tmpdir(), 'harmony-'));
  t.after(() => rm(cwd, { recursive: true, force: true, maxRetries: 5 }));
  const filter = (path) => !/\/(node_modules|build|\.svelte-kit|package-lock\.json)$/.test(path);
  await cp(join(root, 'examples/sveltekit'), cwd, { recursive: true, filter });
  await cp(new URL('additions', import.meta.url), cwd, { recursive: true });
  await appendFile(join(cwd, 'policy.toml'), await readFile(join(cwd, 'more-budgets.toml')));

  const tarballs = await pack(cwd);
  const settings = Object.entries(packages).map(([name, to]) => `devDependencies.${name}=${to}`);
  const ours = `dependencies.harmony-visitor=file:${tarballs[0]}`;
  await run('npm', ['pkg', 'set', ours, ...settings], { cwd });
  await run('npm', ['install', '--prefer-offline', ...tarballs], { cwd });
  return cwd;
}

export function build(cwd, env) {
  return run(process.execPath, [VITE, 'build'], { cwd, env: { ...process.env, ...env } });
}

/** The Rust example, which prints a line for each attempt that it lets in. */
export async function startBackend(t) {
  const { stdout } = await run('cargo', ['metadata', '--no-deps', '--format-version=1']);
  const binary = join(JSON.parse(stdout).target_directory, 'debug/backend');
  const POLICY = join(root, 'examples/harmony/backend.toml');
  const env = { LISTEN: '127.0.0.1:0', POLICY, HARMONY_BFF_VISITOR_KEY: KEY };
  const backend = start(t, binary, [], { env });
  const [, address] = await backend.until(/listening on (\S+)\n/);
  return Object.assign(backend, { url: `http://${address}` });
}

export async function startBuilt(t, cwd, backend) {
  const PORT = await freePort();
  const env = {
    HOST: '127.0.0.1',
    PORT,
    ADDRESS_HEADER: 'x-forwarded-for',
    PROTOCOL_HEADER: 'x-forwarded-proto',
    BACKEND_URL: backend.url,
    HARMONY_BFF_VISITOR_KEY: KEY,
  };
  const server = start(t, process.execPath, ['build'], { cwd, env });
  await server.until(/Listening on/);
  return Object.assign(server, { url: `http://127.0.0.1:${PORT}` });
}

export async function startDev(t, cwd, backend, base) {
  const port = await freePort();
  const env = { BASE_PATH: base, BACKEND_URL: backend.url, HARMONY_BFF_VISITOR_KEY: KEY };
  const args = [VITE, 'dev', '--host', '127.0.0.1', '--port', port, '--strictPort'];
  const server = start(t, process.execPath, args, { cwd, env });
  await server.until(/Local:/);
  return Object.assign(server, { url: `http://127.0.0.1:${port}` });
}
