// Loads the addon, and declares what `src/` exports.

import { createRequire } from 'node:module';
import type { Standing } from './admission.js';
import type { RefusalCode } from './refusal.js';
import type { Reason } from './verifier.js';

/** A promise only when the policy has a store. */
export type Eventually<T> = T | Promise<T>;
/** Null if no budget matched. */
export type Outcome = Admission | Refusal | null;
/** A header's name and value. */
export type Line = [name: string, value: string];
export type Finding =
  [address: string, failure: null] | [address: string | null, failure: [Reason, string]];
type Optional = string | null | undefined;

export interface Refusal {
  facts(): [code: RefusalCode, status: 429 | 503, budget: string, wait: number | null, log: string];
  reply(acceptLanguage: string): { status: number; headers: Line[]; body: string };
}

/** What a request has paid in one step. */
export interface Charge {
  addFields(rawFields: string[]): Line[];
  succeeded(): Eventually<void>;
}

export interface Admission extends Charge {
  address(): string | null;
  standing(): Standing | null;
  addDevice(cookie: Optional): string | null;
}

export interface Limiter {
  budget(name: string): Budget;
  address(peer: Optional, rawHeaders: string[]): string | null;
  budgetsOf(method: string, targets: string[]): string[];
  defaultBudgets(): string[];
  admit(
    method: string,
    target: string,
    address: Optional,
    account: string[],
    cookie: Optional,
  ): Eventually<Outcome>;
  admitTo(
    budgets: string[],
    address: Optional,
    account: string[],
    cookie: Optional,
  ): Eventually<Admission | Refusal>;
}

export interface Budget {
  charge(subject: string[], cost: number): Eventually<Receipt | Refusal>;
  peek(subject: string[]): Eventually<Standing | Refusal>;
  reset(subject: string[]): Eventually<Refusal | null>;
}

export interface Receipt extends Charge {
  standing(): Standing;
  refund(): Eventually<boolean>;
}

export interface LoginBudget {
  charge(
    email: string,
    securityStamp: string,
    cookie: Optional,
    admission: Admission | undefined,
  ): Eventually<LoginAttempt | Refusal>;
  remember(email: string, securityStamp: string, cookie: Optional): string | null;
}

export interface LoginAttempt {
  succeeded(): Eventually<string | null>;
}

export interface Keys {
  replace(text: string): void;
  ids(): string[];
}

export interface Signer {
  proof(admission: Admission, method: string, path: string): string | null;
  attest(
    destination: Destination,
    method: string,
    url: string,
    admission: Admission | undefined,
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
    account: string[],
  ): Eventually<[Finding, Outcome]>;
}

export interface ManualClock {
  advance(milliseconds: number): void;
  setWall(unixMs: number): void;
}

interface Addon {
  Limiter: new (
    policy: string,
    isFile: boolean,
    language: string,
    fields: string,
    clock?: ManualClock,
  ) => Limiter;
  Admission: { vouchedFor(address: string): Admission };
  LoginBudget: new (budget: Budget, keys: Keys) => LoginBudget;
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
  deviceInResponse(setCookieLines: string[]): string | null;
  addressInHeader(name: string, value: string): string | null;
  forwardingHeaders(): string[];
  isUnnamedProxy(address: string, rawHeaders: string[]): boolean;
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
