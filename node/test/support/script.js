import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/** Runs a module in a process of its own, which must exit by itself. */
export function runScript(script, env) {
  return promisify(execFile)(process.execPath, evaluating(script), {
    timeout: 30_000,
    env: { ...process.env, ...env },
  });
}

/** The arguments with which this runtime evaluates a module. */
export function evaluating(script) {
  return process.versions.deno ? ['eval', script] : ['--input-type=module', '--eval', script];
}
