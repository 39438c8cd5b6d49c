import { randomBytes } from 'node:crypto';

/** High enough that every attempt is admitted. */
export const LIMIT = 10_000_000;
export const WINDOW_SECONDS = 900;

const distinct = new Set();
while (distinct.size < 10_000) distinct.add(randomBytes(4).join('.'));
export const ADDRESSES = [...distinct];

export function randomAddress() {
  return ADDRESSES[Math.floor(Math.random() * ADDRESSES.length)];
}
