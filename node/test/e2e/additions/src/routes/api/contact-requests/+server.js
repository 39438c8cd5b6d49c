import { BACKEND_URL } from '../../../backend.server.js';

export async function POST({ request, fetch }) {
  const { email } = await request.json();
  const headers = { 'content-type': 'application/json' };
  const body = JSON.stringify({ email });
  return fetch(`${BACKEND_URL}/auth/login`, { method: 'POST', headers, body });
}
