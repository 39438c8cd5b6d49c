import { canonical, isPrivate } from './address.js';
import { Route } from './route.js';

/** Names that public DNS does not serve: those of one label, and those with these endings. */
const PRIVATE_NAME =
  /^[^.]*$|\.(localhost|local|internal|localdomain|lan|svc|consul|test|home\.arpa)$/;

/** A backend's base URL and its attested routes. */
export class Destination {
  readonly #origin: string;
  readonly #prefix: string;
  readonly #routes: Route[];

  constructor(base: string, attest: readonly string[], allowPublicHttp: boolean) {
    const url = URL.canParse(base) ? new URL(base) : undefined;
    if (!url || !/^https?:$/.test(url.protocol) || url.href !== url.origin + url.pathname) {
      throw new TypeError(
        "the backend's URL must look like http://api:8080 or https://api.example.org/v1, with no " +
          'credentials, query or fragment',
      );
    }
    if (url.protocol === 'http:' && !allowPublicHttp && !isPrivateHost(url.hostname)) {
      throw new TypeError(
        `proofs would travel unencrypted to ${url.hostname}, which looks public: use https, or ` +
          'if the network is private, dangerAllowPublicHttp',
      );
    }
    this.#origin = url.origin;
    this.#prefix = normalForm(url).replace(/\/$/, '');
    this.#routes = attest.map((route) => new Route(route));
  }

  /**
   * The URL of a path, which may have a query, and the route that attests the call, if one does.
   * The path is then in normal form. No text can lead outside the base.
   */
  locate(method: string, target: string): [URL, Route | undefined] {
    const url = new URL(this.#origin);
    const [path = ''] = target.split('?', 1);
    // First on its own, so that its dot segments cannot climb out of the prefix.
    url.pathname = path;
    const spellings = [url.pathname, normalForm(url)] as const;
    const route = this.#routes.find((it) => spellings.some((path) => it.matches(method, path)));
    url.pathname = this.#prefix + spellings[route ? 1 : 0];
    url.search = target.slice(path.length);
    return [url, route];
  }
}

/** The spelling that proxies leave alone. A URL's path is ASCII, and has no dot segments. */
export function normalForm({ pathname }: URL): string {
  const respell = (text: string) => {
    const byte = text.length === 1 ? text.charCodeAt(0) : Number.parseInt(text.slice(1), 16);
    const character = String.fromCharCode(byte);
    if (/[\w.~-]/.test(character)) return character;
    return `%${byte.toString(16).toUpperCase().padStart(2, '0')}`;
  };
  return pathname.replace(/%[\da-f]{2}|[^\w.~/!$&'()*+,;=:@-]/gi, respell).replace(/\/+/g, '/');
}

function isPrivateHost(host: string): boolean {
  const address = canonical(host);
  return address ? isPrivate(address) : PRIVATE_NAME.test(host.replace(/\.+$/, ''));
}
