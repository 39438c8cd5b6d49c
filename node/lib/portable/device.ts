const NAME = '__Host-harmony-device';
const TOKEN = /^v1\.[\da-f]{8}\.(0|[1-9]\d{0,14})\.[\da-f]{64}$/;
const MAX_TOKENS = 5;
const ATTRIBUTES = `Max-Age=${180 * 86_400}; Path=/; Secure; HttpOnly; SameSite=Lax`;

/** The cookie that makes a browser a known device. It may be empty, and never shows its tokens. */
export class DeviceCookie {
  /** Only text that has the form of a token, so it is safe to pass on. */
  readonly #value: string;

  private constructor(pairs: string[]) {
    const ours = pairs.find((pair) => pair.includes('=') && pair.split('=', 1)[0]?.trim() === NAME);
    const value = ours?.slice(ours.indexOf('=') + 1).trim() ?? '';
    const tokens = value.split('~', MAX_TOKENS).filter((token) => TOKEN.test(token));
    this.#value = tokens.join('~');
  }

  /** The one that the backend's response sets, for a BFF to hand on to the browser. */
  static inResponse({ headers }: Response): DeviceCookie {
    return new DeviceCookie(headers.getSetCookie().flatMap((line) => line.split(';', 1)));
  }

  get isEmpty(): boolean {
    return this.#value === '';
  }

  /** Sets it beside any other cookies of a response. */
  addTo(headers: Headers): void {
    const line = `${NAME}=${this.#value}; ${ATTRIBUTES}`;
    if (!this.isEmpty && !headers.getSetCookie().includes(line)) headers.append('set-cookie', line);
  }

  /** @internal */
  static inRequest(cookie: string | null | undefined): DeviceCookie {
    return new DeviceCookie(cookie?.split(';') ?? []);
  }

  /** @internal Adds it to a call's `Cookie` header, unless that has one. */
  addToRequest(headers: Headers): void {
    const others = headers.get('cookie');
    if (this.isEmpty || !DeviceCookie.inRequest(others).isEmpty) return;
    headers.set('cookie', `${NAME}=${this.#value}${others ? `; ${others}` : ''}`);
  }
}
