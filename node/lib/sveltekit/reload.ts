// Vite runs the hooks' module again after an edit, and that must not hand out fresh budgets.

import { readFileSync } from 'node:fs';
import { configure } from '../config-error.js';
import { Limiter, type LimiterOptions } from '../limiter.js';
import { fileOf, type Policy, toJson } from '../policy.js';

// Node loads this package itself, outside Vite's reach, so the map lasts as long as the process.
const limiters = new Map<string, Limiter>();

/** The limiter that this policy had before, or a new one if its content has changed. */
export function lastingLimiter(policy: string | URL | Policy, options: LimiterOptions): Limiter {
  const content = configure('cannot load the policy', () => {
    const file = fileOf(policy);
    return file === undefined ? toJson(policy as Policy) : readFileSync(file, 'utf8');
  });
  const key = `${JSON.stringify(options)} ${content}`;
  const limiter = limiters.get(key) ?? new Limiter(policy, options);
  limiters.set(key, limiter);
  return limiter;
}
