import { addon, type Ticket } from './native.js';

/** Where a caller stands with one budget. */
export interface Standing {
  /** How many attempts pass at once when nothing is spent. */
  readonly limit: number;
  /** How many would pass now. */
  readonly remaining: number;
  /** Whole seconds until the whole budget is back. */
  readonly reset: number;
}

/** A request that a budget matched and let in. Signing a proof needs one. */
export class Admission {
  readonly #ticket: Ticket;

  private constructor(ticket: Ticket) {
    this.#ticket = ticket;
  }

  /**
   * For a server with a limiter of its own. The caller vouches that `address` is the visitor's
   * real one, and that this request was counted against it and let in.
   */
  static vouchedForByOwnLimiter(address: string): Admission {
    return new Admission(addon.vouchFor(address));
  }

  /** In canonical form. Undefined if it is unknown and the policy let the request in anyway. */
  get address(): string | undefined {
    return addon.addressIn(this.#ticket) ?? undefined;
  }

  /** With the budget nearest exhaustion, if any counted. */
  get standing(): Standing | undefined {
    const [limit, remaining, reset] = this.#ticket;
    return limit === 0 ? undefined : { limit, remaining, reset };
  }

  /** The `RateLimit` fields for the response. */
  get headers(): Record<string, string> {
    const { standing } = this;
    if (!standing) return {};
    return {
      'ratelimit-limit': String(standing.limit),
      'ratelimit-remaining': String(standing.remaining),
      'ratelimit-reset': String(standing.reset),
    };
  }

  /** @internal */
  static fromTicket(ticket: Ticket): Admission {
    return new Admission(ticket);
  }

  /** @internal */
  static ticketOf(admission: Admission): Ticket {
    if (typeof admission === 'object' && admission !== null && #ticket in admission) {
      return admission.#ticket;
    }
    throw new TypeError('signing needs the Admission that `await limiter.admit(…)` gives');
  }
}
