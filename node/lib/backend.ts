import { Admission } from './admission.js';
import { configure } from './config-error.js';
import type * as native from './native.js';
import { addon } from './native.js';
import { checkOptions, isText } from './options.js';
import { optionsOf, relocate } from './relocate.js';
import { HEADER, Signer, type SignerOptions } from './signer.js';

export interface BackendOptions extends SignerOptions {
  /** Such as `http://api:8080`. It may end in a path prefix. */
  url: string | URL;
  /** The routes whose calls carry a proof, relative to `url`: `['POST /auth/login']`. */
  attest: readonly string[];
  /** How long to wait for a response to begin. The default is 10,000. */
  timeoutMs?: number;
  /** Takes plain HTTP to a host that looks public. Whoever reads a proof can spend it. */
  dangerAllowPublicHttp?: boolean;
}

const TIMEOUT_MS = 10_000;
const UNFORWARDED = new Set(addon.unforwardedHeaders(''));

/** @internal */
export type Send = (request: Request) => Promise<Response>;

/**
 * A `Request` follows its signal only until it is collected, and `fetch` keeps a copy, not the
 * one that it is given. So each body holds on to whatever passes an abort along to it.
 */
const abortChains = new WeakMap<object, unknown>();

/** A backend that proofs go to. */
export class Backend {
  /** @internal */
  readonly origin: string;
  /** @internal Its URL, with a slash at the end. */
  readonly base: string;
  readonly #destination: native.Destination;
  readonly #signer: Signer;
  readonly #timeoutMs: number;

  /** Throws a `ConfigError`. */
  constructor(options: BackendOptions) {
    this.#destination = configure('cannot set up the backend', () => {
      checkOptions(options, {
        url: ['string', 'object'],
        attest: 'object',
        keys: 'object',
        timeoutMs: 'number',
        dangerAllowPublicHttp: 'boolean',
        clock: 'object',
      });
      const { url, attest, timeoutMs = TIMEOUT_MS, dangerAllowPublicHttp } = options;
      if (!Array.isArray(attest) || attest.length === 0 || !attest.every(isText)) {
        throw new TypeError("`attest` must list routes, as in ['POST /auth/login']");
      }
      if (!(timeoutMs >= 1 && timeoutMs < 2 ** 31)) {
        throw new RangeError('`timeoutMs` must be from 1 to 2,147,483,647');
      }
      return new addon.Destination(String(url), attest, dangerAllowPublicHttp === true);
    });
    this.origin = new URL(options.url).origin;
    this.base = new URL(this.#destination.url('/')).href;
    this.#signer = new Signer({ keys: options.keys, clock: options.clock });
    this.#timeoutMs = options.timeoutMs ?? TIMEOUT_MS;
  }

  /**
   * Calls a path of the backend, with a fresh proof if the route is attested and there is an
   * admission. The visitor's device cookie goes with it. A redirect is returned, never followed.
   */
  async fetch(path: string, admission?: Admission, init?: RequestInit): Promise<Response> {
    return this.fetchUrl(this.#destination.url(path), admission, init);
  }

  /**
   * @internal As `fetch`, for a whole URL. No `Request` is made: Next.js would make it anew, without
   * its length, its `dispatcher` or a lasting hold on its signal.
   */
  async fetchUrl(
    given: string,
    admission: Admission | undefined,
    options: RequestInit | undefined,
    withDevice: boolean = true,
  ): Promise<Response> {
    const init = options instanceof Request ? await optionsOf(options) : options;
    const method = normalMethod(init?.method);
    const [url, proof] = this.#signer.attest(this.#destination, method, given, admission);
    const headers = new Headers(init?.headers);
    prepare(headers, proof, withDevice ? admission : undefined);
    const deadline = new AbortController();
    const signal = init?.signal ? AbortSignal.any([init.signal, deadline.signal]) : deadline.signal;
    const pending = fetch(url, { ...init, headers, redirect: unfollowed(init?.redirect), signal });
    return this.#inTime(pending, deadline, [signal, options]);
  }

  /** @internal As `fetch`, for a request that is made already and a framework's own `fetch`. */
  async forward(
    request: Request,
    admission: Admission | undefined,
    send: Send,
    withDevice: boolean = true,
  ): Promise<Response> {
    const { method, url: given, signal } = request;
    const [url, proof] = this.#signer.attest(this.#destination, method, given, admission);
    const deadline = new AbortController();
    // The signal is this request's own, so the listener does not outlive it.
    if (signal.aborted) deadline.abort(signal.reason);
    else signal.addEventListener('abort', () => deadline.abort(signal.reason));
    // A copy, so that the caller's request never holds a proof that a retry could send again.
    const outgoing = new Request(url === given ? request : await relocate(request, url), {
      redirect: unfollowed(request.redirect),
      signal: deadline.signal,
    });
    prepare(outgoing.headers, proof, withDevice ? admission : undefined);
    return this.#inTime(send(outgoing), deadline, [request, outgoing]);
  }

  async #inTime(
    pending: Promise<Response>,
    deadline: AbortController,
    chain: unknown[],
  ): Promise<Response> {
    const timer = setTimeout(() => {
      const problem = `the backend did not answer within ${this.#timeoutMs} ms`;
      deadline.abort(new DOMException(problem, 'TimeoutError'));
    }, this.#timeoutMs);
    try {
      return keepAbortable(await pending, chain);
    } finally {
      clearTimeout(timer);
    }
  }
}

/** Leaves behind what must stop at the BFF, and adds the proof and the visitor's device cookie. */
function prepare(
  headers: Headers,
  proof: string | null | undefined,
  visitor: Admission | undefined,
): void {
  const connection = headers.get('connection');
  const names = connection ? new Set(addon.unforwardedHeaders(connection)) : UNFORWARDED;
  for (const name of [...headers.keys()]) if (names.has(name)) headers.delete(name);
  if (proof) headers.set(HEADER, proof);
  const cookie = visitor && Admission.nativeOf(visitor).addDevice(headers.get('cookie'));
  if (cookie) headers.set('cookie', cookie);
}

/** fetch would carry the proof on to wherever a redirect points. */
function unfollowed(redirect: RequestInit['redirect']): 'error' | 'manual' {
  return redirect === 'error' ? 'error' : 'manual';
}

/** The method as fetch will send it. */
function normalMethod(method: string = 'GET'): string {
  return /^(delete|get|head|options|post|put)$/i.test(method) ? method.toUpperCase() : method;
}

/** @internal Sends a request that is for no backend. Whatever proof it came with is dropped. */
export async function sendElsewhere(request: Request, send: Send): Promise<Response> {
  if (!request.headers.has(HEADER)) return keepAbortable(await send(request), [request]);
  const outgoing = new Request(request);
  outgoing.headers.delete(HEADER);
  return keepAbortable(await send(outgoing), [request, outgoing]);
}

/** @internal As `sendElsewhere`, for the arguments of `fetch`. */
export async function fetchElsewhere(url: string, options?: RequestInit): Promise<Response> {
  const init = options instanceof Request ? await optionsOf(options) : options;
  const headers = new Headers(init?.headers);
  headers.delete(HEADER);
  return keepAbortable(await fetch(url, { ...init, headers }), [options]);
}

/** Naming `chain` after the `await` is also what holds it until the response begins. */
function keepAbortable(response: Response, chain: unknown[]): Response {
  if (response.body) abortChains.set(response.body, chain);
  return response;
}
