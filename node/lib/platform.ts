// Finds the addon for this machine. Names are written out, since bundlers trace no others.

import { createRequire } from 'node:module';
import { familySync, MUSL } from 'detect-libc';

const require = createRequire(import.meta.url);

export const PREBUILT: Record<string, () => unknown> = {
  'darwin-arm64': () => require('harmony-visitor-darwin-arm64'),
  'darwin-x64': () => require('harmony-visitor-darwin-x64'),
  'linux-arm64-gnu': () => require('harmony-visitor-linux-arm64-gnu'),
  'linux-arm64-musl': () => require('harmony-visitor-linux-arm64-musl'),
  'linux-x64-gnu': () => require('harmony-visitor-linux-x64-gnu'),
  'linux-x64-musl': () => require('harmony-visitor-linux-x64-musl'),
  'win32-arm64-msvc': () => require('harmony-visitor-win32-arm64-msvc'),
  'win32-x64-msvc': () => require('harmony-visitor-win32-x64-msvc'),
};

/** This machine, named as in `PREBUILT`. */
export function thisPlatform(): string {
  const { platform, arch } = process;
  if (platform === 'linux') return `linux-${arch}-${familySync() === MUSL ? 'musl' : 'gnu'}`;
  return platform === 'win32' ? `win32-${arch}-msvc` : `${platform}-${arch}`;
}

/** The addon that was built from source beside this file, or else the prebuilt one. */
export function loadAddon(): unknown {
  const platform = thisPlatform();
  const prebuilt = PREBUILT[platform];
  const failures = [];
  for (const load of [() => require('./addon.node'), prebuilt]) {
    try {
      if (load) return load();
    } catch (failure) {
      failures.push(failure);
    }
  }
  const cure = prebuilt
    ? `install harmony-visitor-${platform} at the same version, or run \`npm install\` on this ` +
      'system without --omit=optional (node_modules from another system will not do)'
    : 'none is prebuilt, so build the package from source on this system';
  throw new AggregateError(
    failures,
    `harmony-visitor cannot load its addon for ${platform}: ${cure}. An addon cannot be bundled: ` +
      'list harmony-visitor in "dependencies" and, for Next.js, in serverExternalPackages',
  );
}
