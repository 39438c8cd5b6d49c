import { harmony } from 'harmony-visitor/next';
import { cookies, headers } from 'next/headers';

export const { admit, route } = harmony({
  policy: 'policy.toml',
  backend: {
    url: process.env.BACKEND_URL ?? 'http://127.0.0.1:8080',
    attest: ['POST /auth/login'],
  },
  headers,
  cookies,
});
