import { type Account, accountParts } from './account.js';
import { Admission } from './admission.js';
import { Budget } from './budget.js';
import { configure } from './config-error.js';
import { type Incoming, peerOf, targetOf } from './incoming.js';
import type * as native from './native.js';
import { addon } from './native.js';
import { checkOptions, isText } from './options.js';
import { fileOf, type Policy, toJson } from './policy.js';
import { Refusal } from './refusal.js';
import type { ManualClock } from './testing.js';

export interface LimiterOptions {
  /** The language of refusals when the visitor asks for neither. The default is `'en'`. */
  language?: 'en' | 'fr';
  /** Which `RateLimit` fields answers carry. `'draft'` is the IETF's. The default is `'separate'`. */
  rateLimitFields?: 'separate' | 'draft' | 'off';
  /** Read instead of the system's clock. */
  clock?: ManualClock;
}

/** Who pays. */
export interface Caller {
  /** The visitor's own address. Anything that is not an address is unknown. */
  address: string | null | undefined;
  account?: Account;
  /** The `Cookie` header. Its device tokens, and nothing else, go on to the backend. */
  cookie?: string | null;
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

  /** Takes the path of a TOML file, or an object. Throws a `ConfigError`. */
  constructor(policy: string | URL | Policy, options: LimiterOptions = {}) {
    configure('cannot set up the limiter', () =>
      checkOptions(options, { language: 'string', rateLimitFields: 'string', clock: 'object' }),
    );
    const { language = 'en', rateLimitFields = 'separate', clock } = options;
    this.native = configure('cannot load the policy', () => {
      const file = fileOf(policy);
      const source = file ?? toJson(policy as Policy);
      return new addon.Limiter(
        source,
        file !== undefined,
        language,
        rateLimitFields,
        clock?.native,
      );
    });
  }

  /**
   * Charges every budget that the attempt matches. Gives undefined if it matches none. If one says
   * no, none is charged, and it rejects with the `Refusal` that has the longest wait.
   */
  async admit(attempt: Attempt): Promise<Admission | undefined> {
    const { method, path, address, account, cookie } = attempt;
    return admissionOf(
      await this.native.admit(method, path, address, accountParts(account), cookie),
    );
  }

  /** As `admit`, with the address found by the policy's `[address]` table. Reads no body. */
  async admitRequest(request: Incoming, account?: Account): Promise<Admission | undefined> {
    const address = this.native.address(peerOf(request), request.rawHeaders);
    const { method = '', headers } = request;
    return this.admit({
      method,
      path: targetOf(request),
      address,
      account,
      cookie: headers.cookie,
    });
  }

  /** As `admit`, for the budget of that name, whatever the route. */
  async admitTo(budget: string, caller: Caller): Promise<Admission> {
    if (!isText(budget)) throw new TypeError("a budget's name is a string");
    return this.admitToAll([budget], caller);
  }

  /** @internal `budgets` is not empty. */
  async admitToAll(budgets: string[], { address, account, cookie }: Caller): Promise<Admission> {
    const outcome = await this.native.admitTo(budgets, address, accountParts(account), cookie);
    return Admission.fromNative(Refusal.unless(outcome));
  }

  /** For handlers to charge. Look it up at start, so that a misspelt name stops the program. */
  budget(name: string): Budget {
    return new Budget(configure('cannot use the budget', () => this.native.budget(name)));
  }
}

/** @internal */
export function admissionOf(outcome: native.Outcome): Admission | undefined {
  const admission = Refusal.unless(outcome);
  return admission ? Admission.fromNative(admission) : undefined;
}
