import type { IncomingHttpHeaders } from 'node:http';
import { Admission } from './admission.js';
import { Budget } from './budget.js';
import { configure } from './config-error.js';
import { DeviceCookie } from './device.js';
import { type Keys, nativeKeys } from './keys.js';
import type * as native from './native.js';
import { addon } from './native.js';
import { checkOptions } from './options.js';
import { Refusal } from './refusal.js';

/** An email as it was typed. When its `securityStamp` changes, its earlier tokens are void. */
export type Login = string | { email: string; securityStamp: string };

/** A request of `node:http` or of the Fetch API. Only its `Cookie` header is read. */
export interface LoginRequest {
  headers: IncomingHttpHeaders | Headers;
}

/** A login that has been charged. Drop it if the password is wrong. */
export interface LoginAttempt {
  /**
   * Reports that the password was right. Budgets with `count = "failures"`, the email's and the
   * admission's alike, give this one charge back. Add the cookie to the response.
   */
  succeeded(): Promise<DeviceCookie>;
}

export interface LoginBudgetOptions {
  /** They make and check device tokens. The default is `Keys.fromEnv()`. */
  keys?: Keys;
}

/** Counts logins per email. Browsers that have logged in before are counted apart from strangers. */
export class LoginBudget {
  readonly #native: native.LoginBudget;

  /** Throws a `ConfigError`. */
  constructor(budget: Budget, options: LoginBudgetOptions = {}) {
    this.#native = configure('cannot set up the login budget', () => {
      checkOptions(options, { keys: 'object' });
      if (!(budget instanceof Budget)) throw new TypeError('it takes `limiter.budget(name)`');
      return new addon.LoginBudget(budget.native, nativeKeys(options.keys));
    });
  }

  /** Counts one attempt, or rejects with a `Refusal`. Whoever has a bad token is a stranger. */
  async charge(login: Login, request: LoginRequest, admission?: Admission): Promise<LoginAttempt> {
    const admitted = admission && Admission.nativeOf(admission);
    const charged = this.#native.charge(...partsOf(login), cookieOf(request), admitted);
    const attempt = Refusal.unless(await charged);
    return { succeeded: async () => DeviceCookie.fromLine((await attempt.succeeded()) ?? null) };
  }

  /** Makes the browser known to `login`. It is for someone who has opened a reset link, say. */
  remember(login: Login, request: LoginRequest): DeviceCookie {
    return DeviceCookie.fromLine(this.#native.remember(...partsOf(login), cookieOf(request)));
  }
}

function partsOf(login: Login): [email: string, securityStamp: string] {
  return typeof login === 'string' ? [login, ''] : [login.email, login.securityStamp];
}

function cookieOf({ headers }: LoginRequest): string | null | undefined {
  return headers instanceof Headers ? headers.get('cookie') : headers.cookie;
}
