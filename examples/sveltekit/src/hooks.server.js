import { harmony } from 'harmony-visitor/sveltekit';
import { BACKEND_URL } from './backend.server.js';

export const { handle, handleFetch, limit, succeeded } = harmony({
  policy: 'policy.toml',
  backend: { url: BACKEND_URL, attest: ['POST /auth/login'] },
});
