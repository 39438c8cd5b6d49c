// node.cjs ROUTER PORT: a login handler behind one of Node's routers, with its default settings.

const http = require('node:http');

const [router, port] = process.argv.slice(2);

const servers = {
  express: () =>
    require('express')()
      .post('/auth/login', (_, response) => response.sendStatus(202))
      .listen(port, '127.0.0.1'),

  fastify: () =>
    require('fastify')()
      .post('/auth/login', (_, reply) => reply.code(202).send())
      .listen({ port, host: '127.0.0.1' }),

  url: () =>
    http
      .createServer((request, response) => {
        const path = URL.parse(request.url, 'http://localhost')?.pathname;
        response.writeHead(path === '/auth/login' ? 202 : 404).end();
      })
      .listen(port, '127.0.0.1'),
};

servers[router]();
