const OCTET = '(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)';
const IPV4 = new RegExp(`^(${OCTET}\\.){3}${OCTET}$`);

/** The canonical form of an address, less any port, brackets and zone. Undefined if it is none. */
export function canonical(text: string): string | undefined {
  const ipv4 = text.replace(/:\d{1,5}$/, '');
  if (IPV4.test(ipv4)) return ipv4;

  const ipv6 = text.replace(/^\[(.*)\](:\d{1,5})?$/, '$1').replace(/%[\w.-]+$/, '');
  // Bun's URL parser would take a single colon at the end.
  const isPlausible = /^[\da-f:.]*([\da-f]|::)$/i.test(ipv6);
  if (!isPlausible || !URL.canParse(`http://[${ipv6}]`)) return undefined;
  // The URL standard writes IPv6 as RFC 5952 does.
  const host = new URL(`http://[${ipv6}]`).hostname.slice(1, -1);
  const mapped = host.match(/^::ffff:(\w+):(\w+)$/)?.slice(1);
  const groups = mapped?.map((group) => Number.parseInt(group, 16));
  return groups?.flatMap((group) => [group >> 8, group & 255]).join('.') ?? host;
}

/** Whether a canonical address is loopback, private, shared or link-local. */
export function isPrivate(address: string): boolean {
  const [a, b = 0] = address.split('.').map(Number);
  return (
    /^(10\.|127\.|169\.254\.|192\.168\.|::1$|f[cd]\w\w:|fe[89ab]\w:)/.test(address) ||
    (a === 172 && b >= 16 && b < 32) ||
    (a === 100 && b >= 64 && b < 128)
  );
}
