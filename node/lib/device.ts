import type { ServerResponse } from 'node:http';
import { addon } from './native.js';

/** The cookie that makes a browser a known device. It may be empty, and never shows its tokens. */
export class DeviceCookie {
  /** A `Set-Cookie` line. */
  readonly #line: string | null;

  private constructor(line: string | null) {
    this.#line = line;
  }

  /** The one that the backend's response sets, for a BFF to hand on to the browser. */
  static inResponse({ headers }: Response): DeviceCookie {
    const lines = headers.getSetCookie();
    return new DeviceCookie(lines.length > 0 ? addon.deviceInResponse(lines) : null);
  }

  get isEmpty(): boolean {
    return this.#line === null;
  }

  /** Sets it beside any other cookies, on a `node:http` response or on `Headers`. */
  addTo(target: ServerResponse | Headers): void {
    if (this.#line === null) return;
    if ('appendHeader' in target) target.appendHeader('set-cookie', this.#line);
    else if (!target.getSetCookie().includes(this.#line)) target.append('set-cookie', this.#line);
  }

  /** @internal For a framework that writes the line itself. */
  parts(): { name: string; value: string; maxAge: number } | undefined {
    const [, name, value, maxAge] = this.#line?.match(/^(.+?)=(.*?); Max-Age=(\d+)/) ?? [];
    return name && value ? { name, value, maxAge: Number(maxAge) } : undefined;
  }

  /** @internal */
  static fromLine(line: string | null): DeviceCookie {
    return new DeviceCookie(line);
  }
}
