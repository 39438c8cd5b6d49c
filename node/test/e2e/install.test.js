// The packed tarballs, installed in an empty folder.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { PREBUILT, thisPlatform } from '../../dist/platform.js';
import { pack } from '../support/pack.js';

const run = promisify(execFile);
const HERE = `harmony-visitor-${thisPlatform()}`;
const ADMIT = `
  const { Limiter } = await import('harmony-visitor');
  const limiter = new Limiter({ budgets: { login: { limit: 8, per: '15m' } } });
  console.log(JSON.stringify((await limiter.admitTo('login', { address: '203.0.113.7' })).standing));
`;

test('the packed tarballs', async (t) => {
  const cwd = await mkdtemp(join(tmpdir(), 'harmony-'));
  t.after(() => rm(cwd, { recursive: true, force: true, maxRetries: 5 }));
  const installed = (...path) => join(cwd, 'node_modules', ...path);
  const manifest = async (name) => JSON.parse(await readFile(installed(name, 'package.json')));
  const admit = (before = '') =>
    run(process.execPath, ['--input-type=module', '--eval', before + ADMIT], { cwd });
  const pretend = (platform, arch) =>
    `Object.defineProperties(process, { platform: { value: '${platform}' }, arch: { value: '${arch}' } });`;

  await writeFile(join(cwd, 'package.json'), '{}');
  const tarballs = await pack(cwd);
  await run('npm', ['install', '--prefer-offline', '--no-audit', ...tarballs], { cwd });

  await t.test("the addon comes from the platform's package, at an exact version", async () => {
    assert.equal(JSON.parse((await admit()).stdout).remaining, 7);
    const [main, native] = [await manifest('harmony-visitor'), await manifest(HERE)];
    assert.deepEqual(main.optionalDependencies, { [HERE]: native.version });
    assert.deepEqual([native.os, native.cpu], [[process.platform], [process.arch]]);
    await assert.rejects(readFile(installed('harmony-visitor/dist/addon.node')), /ENOENT/);
  });

  await t.test("npm refuses another C library's package; a release lists them all", async () => {
    const other = thisPlatform() === 'linux-x64-musl' ? 'linux-x64-gnu' : 'linux-x64-musl';
    const [main, native] = await pack(join(cwd, 'other'), '--platform', other, '--release');
    await assert.rejects(run('npm', ['install', '--offline', native], { cwd }), /EBADPLATFORM/);
    const packed = JSON.parse((await run('tar', ['-xOzf', main, 'package/package.json'])).stdout);
    const all = Object.keys(PREBUILT).map((name) => [`harmony-visitor-${name}`, packed.version]);
    assert.deepEqual(Object.entries(packed.optionalDependencies), all);
  });

  await t.test('on another system the import names the cure', async () => {
    for (const [platform, arch, cure] of [
      ['darwin', 'arm64', /install harmony-visitor-darwin-arm64 /],
      ['win32', 'x64', /install harmony-visitor-win32-x64-msvc /],
      ['freebsd', 'x64', /for freebsd-x64: none is prebuilt, so build/],
    ]) {
      await assert.rejects(admit(pretend(platform, arch)), ({ stderr }) => cure.test(stderr));
    }
  });

  await t.test("where detect-libc finds musl, glibc's addon is not tried", async () => {
    await rm(installed('detect-libc'), { recursive: true });
    await mkdir(installed('detect-libc'));
    const alpine = "exports.MUSL = 'musl'; exports.familySync = () => 'musl';";
    await writeFile(installed('detect-libc/index.js'), alpine);
    await assert.rejects(admit(pretend('linux', 'x64')), ({ stderr }) =>
      /install harmony-visitor-linux-x64-musl /.test(stderr),
    );
  });
});

test("the checkout depends on no platform's package", async () => {
  const lock = await readFile(new URL('../../package-lock.json', import.meta.url), 'utf8');
  assert.doesNotMatch(lock, /harmony-visitor-/);
});
