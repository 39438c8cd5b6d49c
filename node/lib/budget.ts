import type { Standing } from './admission.js';
import type * as native from './native.js';
import { Refusal } from './refusal.js';

/**
 * Whose counter to charge. Kinds never share one. Emails that differ only in case, accents, width,
 * surrounding white space or characters that do not show share a counter.
 */
export type Subject =
  | { address: string }
  | { account: string }
  | { email: string }
  | { apiKey: string }
  | { tenant: string }
  | { challenge: string }
  | { other: string };

/** A charge that went through, and where the subject stood just after it. */
export interface Receipt extends Standing {
  /** Undoes the charge, once and within its own window. Says whether it did. */
  refund(): Promise<boolean>;
}

/** One budget, from `limiter.budget(name)`. */
export class Budget {
  readonly #native: native.Budget;

  /** @internal */
  constructor(budget: native.Budget) {
    this.#native = budget;
  }

  /** Counts `cost` attempts, all or none. Rejects with a `Refusal`. */
  async charge(subject: Subject, cost: number = 1): Promise<Receipt> {
    const receipt = Refusal.unless(await this.#native.charge(...entryOf(subject), cost));
    return { ...receipt.standing(), refund: async () => receipt.refund() };
  }

  /** Where `subject` stands, without counting. */
  async peek(subject: Subject): Promise<Standing> {
    return Refusal.unless(await this.#native.peek(...entryOf(subject)));
  }

  /** Gives `subject` its whole budget back. */
  async reset(subject: Subject): Promise<void> {
    Refusal.unless(await this.#native.reset(...entryOf(subject)));
  }
}

function entryOf(subject: Subject): [kind: string, text: string] {
  const [entry, ...others] = typeof subject === 'object' ? Object.entries(subject ?? {}) : [];
  if (entry === undefined || others.length > 0 || typeof entry[1] !== 'string') {
    throw new TypeError("a subject has one key and its text, as in { email: 'ada@example.org' }");
  }
  return entry;
}
