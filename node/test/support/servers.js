// Servers and processes on loopback. Each ends with the test that started it.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';

export const KEY = '5a'.repeat(32);

export async function serve(t, listener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A server that keeps every request's head in `seen`. */
export async function recorder(t, answer = (_, response) => response.end()) {
  const seen = [];
  const url = await serve(t, (incoming, response) => {
    seen.push(incoming);
    answer(incoming, response);
  });
  return { url, seen };
}

/** A proxy through which everyone arrives from `address`. */
export function proxy(t, upstream, address) {
  return serve(t, (incoming, response) => {
    const chain = [incoming.headers['x-forwarded-for'], address].filter(Boolean).join(', ');
    const headers = { ...incoming.headers, 'x-forwarded-for': chain, 'x-forwarded-proto': 'http' };
    const { method, url: path } = incoming;
    const outgoing = request(upstream, { method, path, headers }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode, answer.rawHeaders));
    });
    incoming.pipe(outgoing.on('error', () => response.destroy()));
  });
}

/** Sends `path` exactly as written, which `fetch` would not. */
export async function call(url, path, { body, method = 'POST', ...options } = {}) {
  const outgoing = request(url, { method, path, agent: false, ...options }).end(body);
  const [response] = await once(outgoing, 'response');
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Starts a program. `until(pattern)` waits for its output to match. */
export function start(t, command, args, { env, cwd, signal = 'SIGKILL' } = {}) {
  const child = spawn(command, args, { cwd, env: { ...process.env, NO_COLOR: '1', ...env } });
  const closed = once(child, 'close');
  const program = {
    output: '',
    async until(pattern) {
      while (!pattern.test(program.output)) {
        const ended = await Promise.race([once(child, 'output').then(() => false), closed]);
        if (ended && !pattern.test(program.output)) {
          throw new Error(`${command} ended before ${pattern}:\n${program.output}`);
        }
      }
      return program.output.match(pattern);
    },
    async stop() {
      child.kill(signal);
      await closed;
    },
  };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      program.output += chunk;
      child.emit('output');
    });
  }
  t.after(program.stop);
  return program;
}
