// The requests that a limiter and a verifier take, and what they read of one.

import type { IncomingMessage } from 'node:http';

/** A request of `node:http`, and so of Express, Fastify (`request.raw`) or Koa (`ctx.req`). */
export type Incoming = Pick<
  IncomingMessage,
  'method' | 'url' | 'headers' | 'rawHeaders' | 'socket'
>;

/**
 * A request of `node:http` or of the Fetch API. `peer` is the address of whoever connected, never
 * a header's. Without one, the policy must list `platform` among its trusted proxies.
 */
export type AnyRequest =
  | Incoming
  | Request
  | { request: Request; peer?: string | null | undefined }
  | { method: string; path: string; headers: Headers; peer?: string | null | undefined };

/** @internal */
export interface Head {
  method: string;
  target: string;
  /** An address, `unix` or `platform`. Other text is a peer that is unknown. */
  peer: string;
  rawHeaders: string[];
  cookie: string | null | undefined;
}

/** @internal */
export function headOf(request: AnyRequest): Head {
  if (isIncoming(request)) {
    // Express shortens `url` under a mount point.
    const { method = '', url = '/', originalUrl = url } = request as Incoming & Mounted;
    const { rawHeaders, headers } = request;
    return {
      method,
      target: originalUrl,
      peer: peerOf(request),
      rawHeaders,
      cookie: headers.cookie,
    };
  }
  const inner = 'request' in request ? request.request : request;
  const { method, headers } = inner;
  if (typeof headers?.get !== 'function') {
    throw new TypeError('this takes a request of node:http, a Request, or an object with Headers');
  }
  return {
    method,
    target: 'url' in inner ? inner.url : inner.path,
    peer: ('peer' in request ? request.peer : undefined) ?? 'platform',
    rawHeaders: [...headers].flat(),
    cookie: headers.get('cookie'),
  };
}

/** @internal `name` is in lower case. */
export function removeHeader(request: AnyRequest, name: string): void {
  if (!isIncoming(request)) {
    try {
      ('request' in request ? request.request : request).headers.delete(name);
    } catch {
      // Some runtimes hand out headers that cannot be changed.
    }
    return;
  }
  // Node builds its views of the headers lazily from `rawHeaders`, so those are built first.
  if (request.headers[name] === undefined) return;
  delete request.headers[name];
  delete (request as Partial<IncomingMessage>).headersDistinct?.[name];
  const { rawHeaders } = request;
  for (let index = rawHeaders.length - 2; index >= 0; index -= 2) {
    if (rawHeaders[index]?.toLowerCase() === name) rawHeaders.splice(index, 2);
  }
}

type Mounted = { originalUrl?: string };

function isIncoming(request: AnyRequest): request is Incoming {
  return 'rawHeaders' in request;
}

/**
 * A TCP socket has no address once it is reset, and must not pass for a Unix socket, which a
 * policy may trust.
 */
function peerOf({ socket }: Incoming): string {
  if (socket.remoteAddress !== undefined) return socket.remoteAddress;
  const { server } = socket as { server?: { address(): unknown } };
  return typeof server?.address() === 'string' ? 'unix' : '';
}
