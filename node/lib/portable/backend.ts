import { configure } from '../config-error.js';
import { checkOptions, isText } from '../options.js';
import type { Admission } from './admission.js';
import { Destination } from './destination.js';
import type { Route } from './route.js';
import { HEADER, Signer, type SignerOptions } from './signer.js';

export interface BackendOptions extends SignerOptions {
  /** Such as `https://api.example.org`. It may end in a path prefix. */
  url: string | URL;
  /** The routes whose calls carry a proof, relative to `url`: `['POST /auth/login']`. */
  attest: readonly string[];
  /** How long to wait for a response to begin. The default is 10,000. */
  timeoutMs?: number;
  /** Takes plain HTTP to a host that looks public. Whoever reads a proof can spend it. */
  dangerAllowPublicHttp?: boolean;
}

const TIMEOUT_MS = 10_000;

/** Any proof, and the fields that describe the visitor's connection rather than the call's. */
const UNFORWARDED =
  `${HEADER}, connection, keep-alive, proxy-connection, te, transfer-encoding, upgrade, ` +
  'host, content-length, expect, trailer, proxy-authorization';

/** Some runtimes collect a combined signal that nothing holds, so each body holds its own. */
const signals = new WeakMap<object, AbortSignal>();
/** A Worker may make a `Backend` for every request, so warnings are remembered here. */
const warned = new Set<string>();

/** The one backend that proofs go to. */
export class Backend {
  readonly #destination: Destination;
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
      });
      const { url, attest, timeoutMs = TIMEOUT_MS, dangerAllowPublicHttp } = options;
      if (!Array.isArray(attest) || attest.length === 0 || !attest.every(isText)) {
        throw new TypeError("`attest` must list routes, as in ['POST /auth/login']");
      }
      if (!(timeoutMs >= 1 && timeoutMs < 2 ** 31)) {
        throw new RangeError('`timeoutMs` must be from 1 to 2,147,483,647');
      }
      return new Destination(String(url), attest, dangerAllowPublicHttp === true);
    });
    this.#signer = new Signer({ keys: options.keys });
    this.#timeoutMs = options.timeoutMs ?? TIMEOUT_MS;
  }

  /**
   * Calls a path of the backend, with a fresh proof if the route is attested and there is an
   * admission. The visitor's device cookie goes with it. A redirect is returned, never followed.
   */
  async fetch(path: string, admission?: Admission, init?: RequestInit): Promise<Response> {
    // Runtimes differ in which methods they put in upper case.
    const { method } = new Request('http://localhost', { method: init?.method ?? 'GET' });
    const [url, route] = this.#destination.locate(method, path);
    const request = new Request(url, init);
    const headers = forwarded(request.headers);
    if (route) {
      const proof = admission && (await this.#signer.proof(admission, method, url.pathname));
      if (proof) headers.set(HEADER, proof);
      else warn(route, admission);
    }
    admission?.device.addToRequest(headers);

    const deadline = new AbortController();
    const signal = AbortSignal.any([deadline.signal, ...(init?.signal ? [init.signal] : [])]);
    const timer = setTimeout(() => {
      const problem = `the backend did not answer within ${this.#timeoutMs} ms`;
      deadline.abort(new DOMException(problem, 'TimeoutError'));
    }, this.#timeoutMs);
    try {
      // fetch would carry the proof on to wherever a redirect points.
      const redirect = init?.redirect === 'error' ? 'error' : 'manual';
      const response = await fetch(request, { headers, redirect, signal });
      if (response.body) signals.set(response.body, signal);
      return response;
    } finally {
      clearTimeout(timer);
    }
  }
}

function forwarded(headers: Headers): Headers {
  const names = `${UNFORWARDED},${headers.get('connection') ?? ''}`.toLowerCase().split(',');
  const dropped = new Set(names.map((name) => name.trim()));
  return new Headers([...headers].filter(([name]) => !dropped.has(name)));
}

function warn({ text }: Route, admission: Admission | undefined): void {
  const cause = admission?.address
    ? 'no key is configured, or the path is too long'
    : 'it has no admission with an address';
  const warning = `harmony-visitor: ${text} went without a proof, so it is charged to this server: ${cause}`;
  if (!warned.has(warning)) console.warn(warning);
  warned.add(warning);
}
