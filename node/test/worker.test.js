// The manual's Worker, in this runtime. runtimes/ runs it in workerd.

import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { RECIPES, writeFiles } from './support/recipes.js';

test('it counts an IPv6 visitor by the /64', async (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'harmony-'));
  t.after(() => rmSync(folder, { recursive: true }));
  const portable = new URL('../dist/portable/index.js', import.meta.url);
  const source = RECIPES['worker.js'].replace('harmony-visitor/portable', portable);
  writeFiles(folder, { 'worker.mjs': source });
  const { default: worker } = await import(pathToFileURL(join(folder, 'worker.mjs')).href);

  const visitors = [
    ['2001:db8::1', '2001:DB8:0:0:1:2:3:4', '2001:0db8::a:b:c:d', '2001:db8::'],
    ['2001:db8:0:1::1', '2001:db8::1:a:b:c:d'],
    ['2001:db8:1::1'],
    ['203.0.113.7'],
    ['203.0.113.8'],
  ];
  const counts = new Map();
  function limit({ key }) {
    counts.set(key, (counts.get(key) ?? 0) + 1);
    return { success: false };
  }
  for (const address of visitors.flat()) {
    const headers = { 'cf-connecting-ip': address };
    await worker.fetch(new Request('http://bff/', { headers }), { LOGINS: { limit } });
  }
  assert.deepEqual([...counts.values()], [4, 2, 1, 1, 1]);
});
