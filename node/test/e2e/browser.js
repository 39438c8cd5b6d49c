import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';

/** The `chromium` on the PATH, unless CHROMIUM names another. */
export async function launch(t) {
  const found = () => execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' });
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? found().trim(),
    args: ['--disable-gpu', '--disable-quic', '--disable-background-networking'],
  });
  t.after(() => browser.close());
  return browser;
}

/** Saves a picture if SCREENSHOTS names a folder. */
export async function screenshot(page, name) {
  const folder = process.env.SCREENSHOTS;
  if (folder) await page.screenshot({ path: `${folder}/${name}.png` });
}
