import { Admission } from './admission.js';
import { configure } from './config-error.js';
import { type Keys, nativeKeys } from './keys.js';
import { Mailbox } from './mailbox.js';
import type * as native from './native.js';
import { addon } from './native.js';
import { checkOptions } from './options.js';
import type { ManualClock } from './testing.js';

/** The header that carries a proof. */
export const HEADER = 'x-harmony-bff-visitor';

export interface SignerOptions {
  /** The default is `Keys.fromEnv()`. */
  keys?: Keys;
  /** Read instead of the system's clock. */
  clock?: ManualClock;
}

/**
 * Makes proofs, for any HTTP client. Sending each to the right host, once, without following
 * redirects is then up to you; `Backend` does all of that.
 */
export class Signer {
  readonly #native: native.Signer;
  readonly #mailbox = new Mailbox();
  readonly #proofFromMailbox: () => string | null;

  /** Throws a `ConfigError`. */
  constructor(options: SignerOptions = {}) {
    configure('cannot set up the signer', () =>
      checkOptions(options, { keys: 'object', clock: 'object' }),
    );
    const { keys, clock } = options;
    this.#native = new addon.Signer(nativeKeys(keys), clock?.native);
    this.#proofFromMailbox = this.#native.proofFrom(this.#mailbox.bytes);
  }

  /**
   * The value of `HEADER` for one call. `path` is as finally sent, without the query. A proxy
   * may respell one that is not in normal form, which voids the proof.
   *
   * Undefined without a key, without an address, or for a path that the format cannot carry.
   * Send the call anyway: the backend charges it to this server.
   */
  proof(admission: Admission, method: string, path: string): string | undefined {
    const ticket = Admission.ticketOf(admission);
    if (!this.#mailbox.write(method, path)) {
      return this.#native.proof(ticket, method, path) ?? undefined;
    }
    this.#mailbox.ticket = ticket;
    return this.#proofFromMailbox() ?? undefined;
  }

  /** @internal The URL to send `request` to, and its proof if `destination` attests it. */
  attest(
    destination: native.Destination,
    { method, url }: Request,
    admission: Admission | undefined,
  ): [url: string, proof: string | null] {
    const ticket = admission ? Admission.ticketOf(admission) : undefined;
    return this.#native.attest(destination, method, url, ticket);
  }
}
