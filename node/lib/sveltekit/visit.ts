import type { Admission } from '../admission.js';
import type { Caller, Limiter } from '../limiter.js';

/** A promise, so that requests made at once can share one charge, or one refusal. */
type Payment = Promise<Admission>;

/** What one request has paid: a visitor's own, or a same-origin subrequest made to serve it. */
export class Visit {
  readonly #limiter: Limiter;
  /** For a subrequest, at any depth: the visitor's own request. */
  readonly #parent: Visit | undefined;
  /** Paid for the route, and not yet asked for by a handler. */
  readonly #forHandler = new Map<string, Payment>();
  /** What subrequests may use in place of paying. */
  readonly #forSubrequest = new Map<string, Payment>();
  #nearest: Admission | undefined;
  #isRevoked = false;

  constructor(limiter: Limiter, parent?: Visit) {
    this.#limiter = limiter;
    this.#parent = parent;
  }

  /** The admission nearest exhaustion. Undefined until a budget has let the visitor in. */
  get admission(): Admission | undefined {
    const root = this.#parent ?? this;
    return this.#isRevoked || root.#isRevoked ? undefined : (this.#nearest ?? root.#nearest);
  }

  /** After a refusal nothing is signed, even if another budget let the request in. */
  revoke(): void {
    this.#isRevoked = true;
  }

  /** Pays a route's budget, unless the parent's payment covers it. */
  async payForRoute(budget: string, caller: Caller): Promise<void> {
    const parent = this.#parent;
    if (parent && this.#limiter.native.defaultBudgets().includes(budget)) {
      // Once per visit, or a page would cost as many requests as it has loads.
      return this.#keep(await (parent.#forSubrequest.get(budget) ?? parent.#pay(budget, caller)));
    }
    const payment = (parent && take(parent.#forSubrequest, budget)) ?? this.#pay(budget, caller);
    this.#forHandler.set(budget, payment);
    this.#keep(await payment);
  }

  /**
   * Pays at every call, since one request can run many remote functions. If the route has paid
   * this budget, that covers the first.
   */
  async payForHandler(budget: string, caller: Caller): Promise<void> {
    this.#keep(await (take(this.#forHandler, budget) ?? this.#pay(budget, caller)));
  }

  #pay(budget: string, caller: Caller): Payment {
    const payment = this.#limiter.admitTo(budget, caller);
    this.#forSubrequest.set(budget, payment);
    return payment;
  }

  #keep(admission: Admission): void {
    if (remaining(admission) <= remaining(this.#nearest)) this.#nearest = admission;
  }
}

function take(payments: Map<string, Payment>, budget: string): Payment | undefined {
  const payment = payments.get(budget);
  payments.delete(budget);
  return payment;
}

function remaining(admission: Admission | undefined): number {
  return admission?.standing?.remaining ?? Infinity;
}
