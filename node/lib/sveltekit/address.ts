// The visitor's address, and a warning for each way that adapter-node can be set up wrongly.

import type { RequestEvent } from '@sveltejs/kit';
import { addon } from '../native.js';

const FORWARDING = ['x-forwarded-for', 'x-real-ip', 'cf-connecting-ip', 'forwarded'];

let warnedOfFailure = false;
let warnedOfProxy = false;

export function addressOf(event: RequestEvent): string | undefined {
  let address: string | undefined;
  try {
    address = event.getClientAddress();
  } catch (cause) {
    if (!warnedOfFailure) {
      warnedOfFailure = true;
      const cure = 'check ADDRESS_HEADER and XFF_DEPTH against your proxies';
      process.emitWarning(`getClientAddress() failed (${String(cause)}): ${cure}`, 'Harmony');
    }
  }
  if (address && !warnedOfProxy) noticeProxy(address, event.request.headers);
  return address;
}

/** Anyone can send these headers, so they only ever decide on the warning. */
function noticeProxy(address: string, headers: Headers): void {
  const forwarded = FORWARDING.map((name) => headers.get(name)).filter(Boolean);
  if (forwarded.length === 0 || !addon.isUnnamedProxy(address, forwarded.join())) return;
  warnedOfProxy = true;
  process.emitWarning(
    `getClientAddress() gave ${address}, which looks like a proxy, so everyone behind it ` +
      'shares one budget: set ADDRESS_HEADER to the header in which it names the visitor',
    'Harmony',
  );
}
