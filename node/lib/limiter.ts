import { type AccountId, accountText } from './account.js';
import { Admission } from './admission.js';
import { Budget } from './budget.js';
import { configure } from './config-error.js';
import { type Incoming, peerOf, targetOf } from './incoming.js';
import { Mailbox } from './mailbox.js';
import type * as native from './native.js';
import { addon } from './native.js';
import { checkOptions } from './options.js';
import { fileOf, type Policy, toJson } from './policy.js';
import { Refusal } from './refusal.js';
import type { ManualClock } from './testing.js';

export interface LimiterOptions {
  /** The language of refusals when the visitor asks for neither. The default is `'en'`. */
  language?: 'en' | 'fr';
  /** Read instead of the system's clock. */
  clock?: ManualClock;
}

/** Who pays. */
export interface Caller {
  /** The visitor's own address. Anything that is not an address is unknown. */
  address: string | null | undefined;
  account?: AccountId;
}

/** A request whose visitor is already known. */
export interface Attempt extends Caller {
  method: string;
  /** As sent. A query is ignored. */
  path: string;
}

/** The live counters of one policy. */
export class Limiter {
  /** @internal */
  readonly native: native.Limiter;
  readonly #mailbox = new Mailbox();
  /** Null with a store. */
  readonly #admitFromMailbox: (() => boolean | native.Refusal) | null;

  /** Takes the path of a TOML file, or an object. Throws a `ConfigError`. */
  constructor(policy: string | URL | Policy, options: LimiterOptions = {}) {
    configure('cannot set up the limiter', () =>
      checkOptions(options, { language: 'string', clock: 'object' }),
    );
    const { language = 'en', clock } = options;
    this.native = configure('cannot load the policy', () => {
      const file = fileOf(policy);
      const source = file ?? toJson(policy as Policy);
      return new addon.Limiter(source, file !== undefined, language, clock?.native);
    });
    this.#admitFromMailbox = this.native.admitFrom(this.#mailbox.bytes);
  }

  /**
   * Charges every budget that the attempt matches. Gives undefined if it matches none, and
   * rejects with a `Refusal` if one says no.
   */
  async admit({ method, path, address, account }: Attempt): Promise<Admission | undefined> {
    const id = accountText(account);
    if (this.#admitFromMailbox && this.#mailbox.write(method, path, address, id)) {
      const matched = Refusal.unless(this.#admitFromMailbox());
      return matched ? Admission.fromTicket(this.#mailbox.ticket) : undefined;
    }
    return admissionOf(await this.native.admit(method, path, address, id));
  }

  /** As `admit`, with the address found by the policy's `[address]` table. Reads no body. */
  async admitRequest(request: Incoming, account?: AccountId): Promise<Admission | undefined> {
    const address = this.native.address(peerOf(request), request.rawHeaders);
    return this.admit({ method: request.method ?? '', path: targetOf(request), address, account });
  }

  /** As `admit`, for the budget of that name, whatever the route. */
  async admitTo(budget: string, { address, account }: Caller): Promise<Admission> {
    const outcome = await this.native.admitTo(budget, address, accountText(account));
    return Admission.fromTicket(Refusal.unless(outcome));
  }

  /** For handlers to charge. Look it up at start, so that a misspelt name stops the program. */
  budget(name: string): Budget {
    return new Budget(configure('cannot use the budget', () => this.native.budget(name)));
  }
}

/** @internal */
export function admissionOf(outcome: native.Outcome): Admission | undefined {
  const ticket = Refusal.unless(outcome);
  return ticket === null ? undefined : Admission.fromTicket(ticket);
}
