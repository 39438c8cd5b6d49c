import type { IncomingMessage } from 'node:http';

/** A request of `node:http`, and so of Express, Fastify (`request.raw`) or Koa (`ctx.req`). */
export type Incoming = Pick<
  IncomingMessage,
  'method' | 'url' | 'headers' | 'rawHeaders' | 'socket'
>;

/** @internal Express shortens `url` under a mount point. */
export function targetOf(request: Incoming & { originalUrl?: string }): string {
  return request.originalUrl ?? request.url ?? '/';
}

/**
 * @internal Null for a Unix socket. A TCP socket has no address either once it is reset, and
 * must not pass for one, which a policy may trust: it gets text that is no address.
 */
export function peerOf({ socket }: Incoming): string | null {
  if (socket.remoteAddress !== undefined) return socket.remoteAddress;
  const { server } = socket as { server?: { address(): unknown } };
  return typeof server?.address() === 'string' ? null : '';
}
