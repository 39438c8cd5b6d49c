import { canonical } from './address.js';
import { DeviceCookie } from './device.js';

/** A request that your own limiter let in. Signing a proof needs one. */
export class Admission {
  /** In canonical form. Undefined for `0.0.0.0` and `::`, which stand for an unknown visitor. */
  readonly address: string | undefined;
  /** @internal */
  readonly device: DeviceCookie;

  private constructor(address: string, device: DeviceCookie) {
    this.address = address === '0.0.0.0' || address === '::' ? undefined : address;
    this.device = device;
    Object.freeze(this);
  }

  /**
   * The caller vouches that `address` is the visitor's real one, and that this request was counted
   * against it and let in. Of `cookie`, the `Cookie` header, only device tokens go to the backend.
   */
  static vouchedForByOwnLimiter(address: string, cookie?: string | null): Admission {
    const parsed = typeof address === 'string' ? canonical(address.trim()) : undefined;
    if (parsed === undefined) throw new TypeError('this is not an IP address');
    return new Admission(parsed, DeviceCookie.inRequest(cookie));
  }
}
