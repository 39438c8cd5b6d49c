import { fileURLToPath } from 'node:url';

/** A policy as an object, with the keys of the TOML file. */
export interface Policy {
  address?: AddressRule;
  /** A request pays all that it matches, or none. */
  budgets?: Record<string, BudgetRule>;
  store?: StoreRule;
}

/** How to find the caller's address. */
export interface AddressRule {
  header?: string;
  trusted_proxies?: readonly string[];
  hops?: number;
  lenient?: boolean;
  ipv6_prefix?: number;
  when_unknown?: 'refuse' | 'allow';
  exempt?: readonly string[];
  /** Further /96 prefixes whose addresses count as the IPv4 address inside. */
  nat64?: readonly string[];
}

/** A fixed window or, with `burst`, a leaky bucket. */
export interface BudgetRule {
  limit: number;
  /** A number and a unit, such as `'15m'`. */
  per: string;
  burst?: number;
  /** Such as `'POST /login'` or `'* /api/{*rest}'`. */
  routes?: readonly string[];
  default?: boolean;
  account_multiplier?: number;
  capacity?: number;
  shadow?: boolean;
  /** With `'failures'`, an attempt that is reported to have succeeded gets its charge back. */
  count?: 'attempts' | 'failures';
  /** How long the first refusal blocks a caller, such as `'1h'`. An email is never blocked. */
  block?: string;
  /** Numbers for verified accounts, by the name of their plan. */
  tiers?: Record<string, Tier>;
}

/** The numbers of one plan. */
export interface Tier {
  limit: number;
  burst?: number;
}

/** Redis or Valkey, shared by several replicas. */
export interface StoreRule {
  url?: string;
  prefix: string;
  timeout?: string;
  when_down?: 'local' | 'refuse';
}

/** @internal Undefined for an object. Errors quote a path, so a policy's text must not be one. */
export function fileOf(policy: string | URL | Policy): string | undefined {
  if (policy instanceof URL) return fileURLToPath(policy);
  if (typeof policy !== 'string') return undefined;
  if (/\n|:\/\//.test(policy)) {
    throw new TypeError("this text is not a path: give a TOML file's path, or an object");
  }
  return policy;
}

/** @internal JSON would turn `NaN` into null, and so silently drop the setting. */
export function toJson(policy: Policy): string {
  return JSON.stringify(policy ?? {}, (key, value: unknown) => {
    if (typeof value === 'number' && !Number.isFinite(value)) {
      throw new TypeError(`${key} is ${value}: give a whole number`);
    }
    return value;
  });
}
