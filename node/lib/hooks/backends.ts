import {
  Backend,
  type BackendOptions,
  fetchElsewhere,
  type Send,
  sendElsewhere,
} from '../backend.js';
import { ConfigError } from '../config-error.js';
import { DeviceCookie } from '../device.js';
import { normalForm } from '../portable/destination.js';
import type { Visit } from './visit.js';

/** An application's backends, if it has any. Only the first has to do with the device cookie. */
export class Backends {
  readonly #first: Backend | undefined;
  /** The longest URL first, since one may be a prefix of another. */
  readonly #all: Backend[];

  constructor(options: BackendOptions | readonly BackendOptions[] = []) {
    const all = [options].flat().map((one) => new Backend(one));
    if (new Set(all.map(({ base }) => base)).size < all.length) {
      throw new ConfigError('two backends have the same `url`: join their `attest` lists');
    }
    this.#first = all[0];
    this.#all = all.toSorted((a, b) => b.base.length - a.base.length);
  }

  /** Sends a request to any URL, by the rules of the backend that is there. */
  async forward(request: Request, visit: Visit | undefined, send: Send): Promise<Response> {
    const backend = this.#at(request.url);
    if (!backend) return sendElsewhere(request, send);
    const isFirst = backend === this.#first;
    const response = await backend.forward(request, visit?.admission, send, isFirst);
    return visit && isFirst ? keepDevice(response, visit) : response;
  }

  /** Calls a path of the first backend, or any URL. */
  async fetch(target: string | URL, visit: Visit, init?: RequestInit): Promise<Response> {
    if (typeof target !== 'string' || !target.startsWith('/')) {
      const { href } = new URL(target);
      const backend = this.#at(href);
      if (!backend) return fetchElsewhere(href, init);
      const isFirst = backend === this.#first;
      const response = await backend.fetchUrl(href, visit.admission, init, isFirst);
      return isFirst ? keepDevice(response, visit) : response;
    }
    if (!this.#first) throw new ConfigError('a call to a path needs the option `backend`');
    return keepDevice(await this.#first.fetch(target, visit.admission, init), visit);
  }

  /** Other services may share a backend's origin, so its prefix must match, in some spelling. */
  #at(url: string): Backend | undefined {
    return this.#all.find(
      ({ base, origin }) =>
        url.startsWith(base) ||
        (url.startsWith(`${origin}/`) && `${origin}${normalForm(new URL(url))}/`.startsWith(base)),
    );
  }
}

function keepDevice(response: Response, visit: Visit): Response {
  const device = DeviceCookie.inResponse(response);
  if (!device.isEmpty) visit.root.device = device;
  return response;
}
