// Loads the addon, and declares what `src/` exports.

import { createRequire } from 'node:module';
import type { Standing } from './admission.js';
import type { RefusalCode } from './refusal.js';
import type { Reason } from './verifier.js';

/** A promise only when the policy has a store. */
export type Eventually<T> = T | Promise<T>;
/** An admission: see `src/ticket.rs`. */
export type Ticket = [limit: number, remaining: number, reset: number, ...address: number[]];
/** A ticket, a refusal, or null if no budget matched. */
export type Outcome = Ticket | Refusal | null;
export type Finding =
  [address: string, failure: null] | [address: string | null, failure: [Reason, string]];
type Optional = string | null | undefined;

export interface Refusal {
  facts(): [code: RefusalCode, status: 429 | 503, budget: string, wait: number | null, log: string];
  reply(acceptLanguage: string): { status: number; headers: [string, string][]; body: string };
}

export interface Limiter {
  budget(name: string): Budget;
  address(peer: Optional, rawHeaders: string[]): string | null;
  budgetsOf(method: string, path: string, aliases: string[]): string[];
  defaultBudgets(): string[];
  admit(method: string, target: string, address: Optional, account: Optional): Eventually<Outcome>;
  admitTo(budget: string, address: Optional, account: Optional): Eventually<Ticket | Refusal>;
  admitFrom(mailbox: Buffer): (() => boolean | Refusal) | null;
}

export interface Budget {
  charge(kind: string, text: string, cost: number): Eventually<Receipt | Refusal>;
  peek(kind: string, text: string): Eventually<Standing | Refusal>;
  reset(kind: string, text: string): Eventually<Refusal | null>;
}

export interface Receipt {
  standing(): Standing;
  refund(): Eventually<boolean>;
}

export interface Keys {
  replace(text: string): void;
  ids(): string[];
}

export interface Signer {
  proof(ticket: Ticket, method: string, path: string): string | null;
  proofFrom(mailbox: Buffer): () => string | null;
  attest(
    destination: Destination,
    method: string,
    url: string,
    ticket: Ticket | undefined,
  ): [url: string, proof: string | null];
}

export interface Destination {
  url(path: string): string;
}

export interface Verifier {
  attest(lines: readonly string[], method: string, path: string): Eventually<Finding>;
  verify(
    method: string,
    target: string,
    peer: Optional,
    rawHeaders: string[],
    account: Optional,
  ): Eventually<[Finding, Outcome]>;
}

export interface ManualClock {
  advance(milliseconds: number): void;
  setWall(unixMs: number): void;
}

interface Addon {
  Limiter: new (policy: string, isFile: boolean, language: string, clock?: ManualClock) => Limiter;
  Refusal: abstract new () => Refusal;
  Keys: { fromEnv(): Keys; fromFile(path: string): Keys; parse(text: string): Keys };
  Signer: new (keys: Keys, clock?: ManualClock) => Signer;
  Destination: new (base: string, attest: readonly string[], publicHttp: boolean) => Destination;
  Verifier: new (
    keys: Keys,
    limiter: Limiter,
    strippedPrefix: string,
    replayCapacity: number | undefined,
    strictStart: boolean,
  ) => Verifier;
  ManualClock: new (unixMs: number) => ManualClock;
  signExactly(
    keys: Keys,
    address: string,
    method: string,
    route: string,
    issuedMs: number,
    nonce: string,
  ): string;
  unforwardedHeaders(connection: string): string[];
  metrics(): string;
  vouchFor(address: string): Ticket;
  addressIn(ticket: Ticket): string | null;
  isUnnamedProxy(address: string, forwarded: string): boolean;
  startLogging(): void;
  flushLog(): void;
}

function load(): Addon {
  const platform = `${process.platform}-${process.arch}`;
  try {
    return createRequire(import.meta.url)(`./harmony-visitor.${platform}.node`) as Addon;
  } catch (cause) {
    throw new Error(
      `harmony-visitor cannot load its addon for ${platform}: build the package on the system ` +
        'that runs it, and list it in "dependencies" so that it is not bundled',
      { cause },
    );
  }
}

export const addon: Addon = load();
addon.startLogging();
// The first call starts the recording.
addon.metrics();
// A bundler may evaluate this module many times, and they all share the addon.
if (!process.listeners('exit').includes(addon.flushLog)) process.on('exit', addon.flushLog);
