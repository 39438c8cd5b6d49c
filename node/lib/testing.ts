// Chosen times and nonces, for tests.

import { type Keys, nativeKeys } from './keys.js';
import type * as native from './native.js';
import { addon } from './native.js';

/** A clock that moves only when told to. Give it as the `clock` option. */
export class ManualClock {
  /** @internal */
  readonly native: native.ManualClock;

  constructor(unixMs: number = Date.now()) {
    this.native = new addon.ManualClock(unixMs);
  }

  /** Lets time pass. */
  advance(milliseconds: number): void {
    this.native.advance(milliseconds);
  }

  /** Sets wall time alone, as a correction by NTP would. Budgets do not notice. */
  setWall(unixMs: number): void {
    this.native.setWall(unixMs);
  }
}

/** Every field of a proof. */
export interface ProofFields {
  address: string;
  method: string;
  route: string;
  issuedMs: number;
  /** 24 hex digits. */
  nonce: string;
}

/** A proof with no admission behind it, to test a verifier with. */
export function signExactly(keys: Keys, fields: ProofFields): string {
  const { address, method, route, issuedMs, nonce } = fields;
  return addon.signExactly(nativeKeys(keys), address, method, route, issuedMs, nonce);
}
