/** An id that your authentication has verified: each new one is a fresh budget. */
export type AccountId = string | number | bigint | null | undefined;

/** @internal `NaN` or a rounded number would be one counter for many accounts. */
export function accountText(id: AccountId): string {
  if (typeof id === 'string') return id;
  if (id === undefined || id === null) return '';
  if (typeof id === 'bigint' || Number.isSafeInteger(id)) return String(id);
  throw new TypeError("an account's id is a string, a safe integer or a bigint");
}
