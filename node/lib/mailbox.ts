import type { Ticket } from './native.js';

const TICKET_BYTES = 32;
const LAST_ASCII = 127;
const MOST_TEXTS = 4;

/** Arguments for the addon, passed without Node's help. `src/mailbox.rs` says why. */
export class Mailbox {
  readonly bytes: Buffer = Buffer.alloc(TICKET_BYTES + MOST_TEXTS * (1 + LAST_ASCII));
  readonly #words = new Int32Array(this.bytes.buffer, this.bytes.byteOffset, TICKET_BYTES / 4);
  /** The route that the buffer holds, and where it ends. Servers see the same few again and again. */
  #method: unknown;
  #path: unknown;
  #afterPath = 0;

  get ticket(): Ticket {
    const w = this.#words;
    return [w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]] as Ticket;
  }

  set ticket(ticket: Ticket) {
    for (let index = 0; index < ticket.length; index++) this.#words[index] = ticket[index] ?? 0;
  }

  /** Says whether the texts fit: each must be ASCII, and 127 characters at most. */
  write(method: unknown, path: unknown, address: unknown = '', account: unknown = ''): boolean {
    if (method !== this.#method || path !== this.#path) {
      this.#method = method;
      this.#path = path;
      this.#afterPath = this.#append(this.#append(TICKET_BYTES, method), path);
    }
    return this.#append(this.#append(this.#afterPath, address), account) > 0;
  }

  /** Gives the offset after `text`, or 0 if it or an earlier text did not fit. */
  #append(offset: number, text: unknown): number {
    if (offset === 0 || typeof text !== 'string' || text.length > LAST_ASCII) return 0;
    const { bytes } = this;
    bytes[offset] = text.length;
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (code > LAST_ASCII) return 0;
      bytes[offset + 1 + index] = code;
    }
    return offset + 1 + text.length;
  }
}
