import { Admission, Keys, Signer } from 'harmony-visitor/portable';

/** What the portable signer makes of a vector, when the time and the random bytes are its own. */
export async function signVector({ key, address, method, route, issued_ms, nonce }) {
  const signer = new Signer({ keys: await Keys.parse(key) });
  const { now } = Date;
  Date.now = () => issued_ms;
  crypto.getRandomValues = (bytes) =>
    bytes.map((_, index) => Number.parseInt(nonce.slice(2 * index, 2 * index + 2), 16));
  try {
    return await signer.proof(Admission.vouchedForByOwnLimiter(address), method, route);
  } finally {
    Date.now = now;
    delete crypto.getRandomValues;
  }
}
