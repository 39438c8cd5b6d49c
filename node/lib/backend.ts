import { Admission } from './admission.js';
import { configure } from './config-error.js';
import type * as native from './native.js';
import { addon } from './native.js';
import { checkOptions, isText } from './options.js';
import { relocate } from './relocate.js';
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
    return this.forward(new Request(this.#destination.url(path), init), admission, sender(init));
  }

  /** @internal Every call to the backend takes this way. */
  async forward(
    request: Request,
    admission: Admission | undefined,
    send: Send,
    withDevice: boolean = true,
  ): Promise<Response> {
    const [url, proof] = this.#signer.attest(this.#destination, request, admission);
    const deadline = new AbortController();
    const signal = AbortSignal.any([request.signal, deadline.signal]);
    // A copy, so that the caller's request never holds a proof that a retry could send again.
    const outgoing = new Request(url === request.url ? request : await relocate(request, url), {
      // fetch would carry the proof on to wherever a redirect points.
      redirect: request.redirect === 'error' ? 'error' : 'manual',
      signal,
    });
    const { headers } = outgoing;
    for (const name of addon.unforwardedHeaders(headers.get('connection') ?? '')) {
      headers.delete(name);
    }
    if (proof) headers.set(HEADER, proof);
    const cookie =
      withDevice && admission && Admission.nativeOf(admission).addDevice(headers.get('cookie'));
    if (cookie) headers.set('cookie', cookie);

    const timer = setTimeout(() => {
      const problem = `the backend did not answer within ${this.#timeoutMs} ms`;
      deadline.abort(new DOMException(problem, 'TimeoutError'));
    }, this.#timeoutMs);
    try {
      return keepAbortable(await send(outgoing), [request, signal, outgoing]);
    } finally {
      clearTimeout(timer);
    }
  }
}

/** @internal Sends a request that is for no backend. Whatever proof it came with is dropped. */
export async function sendElsewhere(request: Request, send: Send): Promise<Response> {
  if (!request.headers.has(HEADER)) return keepAbortable(await send(request), [request]);
  const outgoing = new Request(request);
  outgoing.headers.delete(HEADER);
  return keepAbortable(await send(outgoing), [request, outgoing]);
}

/** @internal A request that is made anew for its path's normal form would lose Node's own option. */
export function sender(init: RequestInit | undefined): Send {
  const { dispatcher } = (init ?? {}) as { dispatcher?: unknown };
  return (request) => fetch(request, { dispatcher } as RequestInit);
}

/** Naming `chain` after the `await` is also what holds it until the response begins. */
function keepAbortable(response: Response, chain: object[]): Response {
  if (response.body) abortChains.set(response.body, chain);
  return response;
}
