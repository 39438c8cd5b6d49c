import { ConfigError } from '../config-error.js';

type Key = Awaited<ReturnType<typeof crypto.subtle.importKey>>;

const MAX_KEYS = 16;
const HMAC = { name: 'HMAC', hash: 'SHA-256' };

/** The keys in force. The first signs. JavaScript cannot read them back. */
export class Keys {
  readonly #byId: Map<string, Key>;

  private constructor(byId: Map<string, Key>) {
    this.#byId = byId;
  }

  /**
   * Reads keys of 64 hex digits, separated by commas or line breaks. Blank text, or none, is no
   * key. Rejects with a `ConfigError`.
   */
  static async parse(text: string | undefined): Promise<Keys> {
    const mistake = (problem: string) => new ConfigError(`cannot load the keys: ${problem}`);
    if (typeof (text ?? '') !== 'string') throw mistake('they must be given as text');
    const list = (text ?? '').trim().replace(/^(["'])(.*)\1$/s, '$2');
    const lines = (entry: string) => entry.trim().split(/\s*[\r\n]\s*/);
    const entries = list.trim() ? list.toLowerCase().split(',').flatMap(lines) : [];
    if (entries.length > MAX_KEYS) throw mistake(`there are more than ${MAX_KEYS}`);
    const bad = entries.findIndex((entry) => !/^[\da-f]{64}$/.test(entry));
    if (bad >= 0) throw mistake(`key ${bad + 1} is not 64 hex digits`);

    const byId = new Map<string, Key>();
    for (const entry of new Set(entries)) {
      const bytes = Uint8Array.from(entry.match(/../g) ?? [], (pair) => Number.parseInt(pair, 16));
      const key = await crypto.subtle.importKey('raw', bytes, HMAC, false, ['sign']);
      const id = (await mac(key, 'harmony-bff-visitor key id')).slice(0, 8);
      if (byId.has(id)) throw mistake(`two keys have the id ${id}: replace one`);
      byId.set(id, key);
    }
    return new Keys(byId);
  }

  /** The id of each key, the signing key first. Safe to log. */
  get ids(): string[] {
    return [...this.#byId.keys()];
  }

  /** @internal A whole proof, from the fields that follow the key's id. */
  async sign(fields: string): Promise<string | undefined> {
    const [first] = this.#byId;
    if (first === undefined) return undefined;
    const signed = `v1 ${first[0]} ${fields}`;
    return `${signed} ${await mac(first[1], signed)}`;
  }
}

/** @internal */
export function hex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
}

async function mac(key: Key, text: string): Promise<string> {
  return hex(new Uint8Array(await crypto.subtle.sign(HMAC, key, new TextEncoder().encode(text))));
}
