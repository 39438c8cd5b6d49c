import type { Admission } from '../admission.js';
import type { Caller, Limiter } from '../limiter.js';

/** What one request from a visitor has paid, its same-origin subrequests included. */
export class Visit {
  /** The admission nearest exhaustion. Undefined until a budget has let the visitor in. */
  admission: Admission | undefined;
  readonly #limiter: Limiter;
  /** Promises, so that subrequests made at once share one charge, or one refusal. */
  readonly #charges = new Map<string, Promise<void>>();
  /** Paid for a route, and not yet asked for by a handler. */
  readonly #prepaid = new Set<string>();

  constructor(limiter: Limiter) {
    this.#limiter = limiter;
  }

  /** Pays a route's budget, unless this visit already has. */
  payForRoute(budget: string, caller: Caller): Promise<void> {
    const earlier = this.#charges.get(budget);
    if (earlier) return earlier;
    this.#prepaid.add(budget);
    return this.#charge(budget, caller);
  }

  /**
   * Pays at every call, since one request can run many remote functions. If the route has paid
   * this budget, that covers the first.
   */
  payForHandler(budget: string, caller: Caller): Promise<void> {
    const prepaid = this.#prepaid.delete(budget) ? this.#charges.get(budget) : undefined;
    return prepaid ?? this.#charge(budget, caller);
  }

  #charge(budget: string, caller: Caller): Promise<void> {
    const charge = this.#limiter.admitTo(budget, caller).then((admission) => {
      if (remaining(admission) <= remaining(this.admission)) this.admission = admission;
    });
    this.#charges.set(budget, charge);
    return charge;
  }
}

function remaining(admission: Admission | undefined): number {
  return admission?.standing?.remaining ?? Infinity;
}
